"""One file a stage. Each imports torch inside its functions, so that building the DAG needs none."""
