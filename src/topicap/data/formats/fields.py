"""Taking values out of users' JSON, with errors that say which record is wrong."""

import math
import re
import reprlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from topicap.data.captions import is_empty
from topicap.io.errors import InputError

T = TypeVar("T")
FLAGS = ("is_rejected", "is_precanned")  # VizWiz's flags for spam and for its "poor quality" sentence
FLAGGED = "captions left out, as they are flagged as rejected or precanned"
_KINDS = {str: "text", list: "a list", int: "a whole number"}


class FieldError(Exception):
    """An error in one record. The function `each` adds the file's name and the record's index."""


def each(path: Path, document: Any, key: str, read: Callable[[Any], T]) -> list[T]:
    """Return the result of `read` for every record in the list `document[key]`."""
    if not isinstance(document, dict) or not isinstance(document.get(key), list):
        raise InputError(f'{path} must be a JSON object with a list under "{key}"')
    results = []
    try:
        for record in document[key]:
            results.append(read(record))
    except FieldError as error:
        raise InputError(f"{path}: {key}[{len(results)}] {error}") from None
    return results


def get(record: Any, key: str, kind: type[T], default: T | None = None) -> T:
    """Return `record[key]`. A whole number may be written 7, 7.0 or "7"; a null counts as absent."""
    if not isinstance(record, dict):
        raise FieldError(f'has {reprlib.repr(record)} where an object with "{key}" belongs')
    value: Any = record.get(key)
    if type(value) is kind:
        return value
    if value is None:
        if default is None:
            raise FieldError(f'has no "{key}"')
        return default
    digits = str(value).strip().removesuffix(".0")
    if kind is int and digits.isdecimal():
        return cast(T, int(digits))
    raise FieldError(f'has "{key}": {reprlib.repr(value)}, which must be {_KINDS[kind]}')


def get_caption(record: Any, key: str) -> str:
    """Return a caption's text. Exported tables write an empty one as null or NaN."""
    text = record.get(key, 0) if isinstance(record, dict) else 0
    if is_absent(text):
        return ""
    return text if isinstance(text, str) else get(record, key, str)


def is_absent(value: Any) -> bool:
    return value is None or value == "" or (isinstance(value, float) and math.isnan(value))


def group_label(value: Any) -> tuple[str, ...]:
    """Return the label of a value in the group column, or none for an empty cell.

    Letter case and outer spaces do not count, and 42, 42.0 and "42" are one value.
    """
    text = "" if is_absent(value) else re.sub(r"^(\d+)\.0$", r"\1", str(value).strip().casefold())
    return () if is_empty(text) else (f"group {text}",)


def is_set(flag: Any) -> bool:
    return str(flag).strip().lower() in ("true", "1", "1.0", "yes")


def get_id(record: Any, key: str) -> int | str:
    """Return an image's id: a number, or a name if the file uses names as ids."""
    name = record.get(key) if isinstance(record, dict) else None
    if isinstance(name, str) and not name.strip().removesuffix(".0").isdecimal():
        return name
    return get(record, key, int)
