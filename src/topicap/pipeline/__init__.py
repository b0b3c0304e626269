"""Which artefacts a config needs, where each lives, and how its job is run. Nothing here imports torch."""
