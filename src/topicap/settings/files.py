"""The Snakefile that `topicap init` writes imports this module, so its name cannot change."""

from topicap.pipeline.config.files import read_configs

__all__ = ["read_configs"]
