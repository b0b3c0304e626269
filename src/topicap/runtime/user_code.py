"""Importing a class by its name."""

from importlib import import_module
from typing import Any


def resolve(target: str) -> Any:
    """Import what `module:name` names."""
    module, _, name = target.partition(":")
    return getattr(import_module(module), name)
