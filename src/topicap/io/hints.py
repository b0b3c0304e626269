"""Suggesting a valid name in place of a mistyped one."""

from collections.abc import Callable, Collection
from difflib import get_close_matches

CLOSE = 0.75  # the similarity, from 0 to 1, above which a name is probably a typo of another


def nearest(name: object, valid: Collection[str], cutoff: float = 0.0) -> str | None:
    """Return the valid name that is most similar to `name`, or None if none reaches `cutoff`."""
    matches = get_close_matches(str(name).lower(), valid, n=1, cutoff=cutoff)
    return matches[0] if matches else None


def one_of(valid: Collection[str]) -> Callable[[str], str]:
    """Return a pydantic validator that accepts only these names, and suggests the closest for any other."""

    def check(name: str) -> str:
        if name not in valid:
            choices = f" (one of {', '.join(valid)})" if len(valid) <= 12 else ""
            raise ValueError(f"is not known; the nearest valid value is {nearest(name, valid)!r}{choices}")
        return name

    return check
