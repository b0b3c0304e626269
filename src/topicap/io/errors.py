"""The errors that are shown to users without a traceback."""

from collections.abc import Sequence


class InputError(Exception):
    """A file or a setting cannot be used. The message names it, the cause and, where known, the remedy."""


class Diverged(InputError):
    """A loss or a weight is no longer finite."""


class Stopped(Exception):
    """A job was asked to end, and has saved its work."""


def some_of(names: Sequence[object], most: int = 5) -> str:
    """List the first few names and count the rest."""
    shown = ", ".join(str(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
