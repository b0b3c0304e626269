"""The errors that are shown to users without a traceback, and helpers for writing their messages."""

from collections.abc import Callable, Collection, Sequence
from difflib import get_close_matches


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


TYPO_SIMILARITY = 0.75  # the similarity, from 0 to 1, above which a name is probably a typo of another


def closest_name(name: object, valid: Collection[str], cutoff: float = 0.0) -> str | None:
    """Return the valid name that is most similar to `name`, or None if none reaches `cutoff`."""
    matches = get_close_matches(str(name).lower(), valid, n=1, cutoff=cutoff)
    return matches[0] if matches else None


def one_of(valid: Collection[str]) -> Callable[[str], str]:
    """Return a pydantic validator that accepts only these names, and suggests the closest for any other."""

    def check(name: str) -> str:
        if name not in valid:
            choices = f" (one of {', '.join(valid)})" if len(valid) <= 12 else ""
            raise ValueError(
                f"is not known; the nearest valid value is {closest_name(name, valid)!r}{choices}"
            )
        return name

    return check
