"""Finding the valid name that a mistyped one was meant to be."""

from collections.abc import Callable, Collection
from difflib import get_close_matches

CLOSE = 0.75  # how alike two names must be to pass for a slip of the finger


def nearest(name: object, valid: Collection[str], cutoff: float = 0.0) -> str | None:
    matches = get_close_matches(str(name).lower(), valid, n=1, cutoff=cutoff)
    return matches[0] if matches else None


def one_of(valid: Collection[str]) -> Callable[[str], str]:
    """A validator that accepts the given names and otherwise suggests the nearest."""

    def check(name: str) -> str:
        if name not in valid:
            choices = f" (one of {', '.join(valid)})" if len(valid) <= 12 else ""
            raise ValueError(f"is not known; the nearest valid value is {nearest(name, valid)!r}{choices}")
        return name

    return check
