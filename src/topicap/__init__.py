"""Image captioning with topic priors.

The public surface is the `topicap` command, the config keys, the workflow's targets and the tables'
columns. The modules of this package are internal.
"""

__version__ = "0.1.0"
