"""Topics: learned from text by LDA, and predicted from images by a classifier."""
