"""Experiments that are not part of the package: their configs and plug-ins."""
