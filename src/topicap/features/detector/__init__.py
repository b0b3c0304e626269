"""Bottom-up region features. detectron2 runs in a process and an environment of its own."""
