"""Turn a config's validation errors into one message that names each key and says how to fix it."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NoReturn, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from topicap.io.errors import TYPO_SIMILARITY, InputError, closest_name, one_of
from topicap.io.settings import Section
from topicap.models.settings import settings_class
from topicap.runtime.user_code import PROJECT
from topicap.settings.schema import Recipe

S = TypeVar("S", bound=Section)
WRONG_SHAPE = {
    "model_type": "should be a section with keys of its own",
    "dict_type": "should be a section with keys of its own",
    "tuple_type": "should be a list, such as [{}]",
    "path_type": "should be a path",
}


def refuse(errors: list[str]) -> NoReturn:
    """Raise an InputError that lists these errors in the config, one on each line."""
    raise InputError("The config cannot be used:\n" + "\n".join(f"  {error}" for error in errors)) from None


def require(key: str, name: str, valid: Collection[str]) -> str:
    """Return `name`, the value of the config's `key`. If it is not valid, raise and suggest the nearest."""
    try:
        return one_of(valid)(name)
    except ValueError as error:
        refuse([f"{key}: {name!r} {error}"])


def validate(section: type[S], values: Mapping[str, Any], prefix: str = "", context: Any = None) -> S:
    """Build a settings section from `values`. `prefix` is the section's dotted key, for error messages."""
    try:
        return section.model_validate(values, context=context)
    except ValidationError as error:
        refuse([_describe(details, section, values, prefix) for details in error.errors()])


def _describe(details: ErrorDetails, root: type[Section], values: Mapping[str, Any], prefix: str) -> str:
    """Rewrite one of pydantic's errors as "<dotted key>: <value> <what is wrong>"."""
    path = [str(part) for part in details["loc"] if part != "[key]"]
    key = (prefix + ".".join(path)).rstrip(".")
    given, kind = details["input"], details["type"]
    if kind in ("extra_forbidden", "invalid_key"):
        return f"{key}: unknown key; the nearest valid one is {prefix}{_nearest_key(path, root, values)}"
    if kind == "missing":
        return f"{key}: is required"
    cause = re.sub(r"^(Value error, |Input |String )", "", details["msg"])
    if kind == "literal_error":
        choices = re.findall(r"'(.+?)'", cause)
        cause += f"; the nearest is {closest_name(given, choices)!r}"
    elif kind in WRONG_SHAPE:
        cause = WRONG_SHAPE[kind].format(given)
    whole_section = isinstance(given, Mapping) and kind == "value_error"
    return f"{key}: {cause}" if whole_section else f"{key}: {given!r} {cause}"


def _nearest_key(path: list[str], root: type[Section], values: Mapping[str, Any]) -> str:
    """Return the key that the user probably meant by an unknown one.

    That is a similar key in the same section, or else the same key in another section, or else the least
    different key in the same section.
    """
    *parents, leaf = path
    if "." in leaf:  # The user wrote `xe.epochs: 3`, which YAML reads as one key and not as a section.
        *outer, inner = leaf.split(".")
        return "".join(f"{part}: {{" for part in outer) + f"{inner}: ..." + "}" * len(outer)
    siblings = _keys_at(parents, root, values)
    elsewhere = [key for key in _dotted(values) if key.rpartition(".")[2] == leaf and key != ".".join(path)]
    if elsewhere and not closest_name(leaf, siblings, TYPO_SIMILARITY):
        return str(closest_name(".".join(path), elsewhere))
    return ".".join([*parents, str(closest_name(leaf, siblings))])


def _keys_at(path: list[str], kind: Any, values: Any) -> list[str]:
    """Return the keys that the schema allows in the section at `path`."""
    for part in path:
        values = values.get(part, {})
        if kind is Recipe and part == "model":
            return list(settings_class(values, PROJECT).model_fields)
        kind = kind.model_fields[part].annotation if hasattr(kind, "model_fields") else get_args(kind)[1]
        if type(None) in get_args(kind):  # X | None
            kind = get_args(kind)[0]
    return list(kind.model_fields)


def _dotted(values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Yield the dotted form of every key in a nested mapping."""
    for key, value in values.items():
        yield f"{prefix}{key}"
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{key}.")
