"""Finding a dataset's caption files, and matching the captions to image files."""
