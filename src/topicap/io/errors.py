"""The errors that are shown to users without a traceback, and helpers for writing their messages."""

from collections.abc import Sequence


class InputError(Exception):
    """A file or a setting cannot be used. The message names it, gives the cause and says what to do."""


class Diverged(InputError):
    """Training produced a loss or a weight that is NaN or infinite."""


class Stopped(Exception):
    """A job received a signal to stop, and has saved its progress."""


def some_of(names: Sequence[object], max_shown: int = 5) -> str:
    """Return a list of the first few names for a message, such as `a, b, c and 12 more`."""
    shown = ", ".join(str(name) for name in names[:max_shown])
    return shown if len(names) <= max_shown else f"{shown} and {len(names) - max_shown:,} more"
