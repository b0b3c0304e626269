"""From image files to the feature store."""
