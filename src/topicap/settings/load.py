"""From the merged YAML to checked settings and table rows. All faults are reported in one message."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from topicap.errors import InputError
from topicap.settings.hints import nearest, one_of
from topicap.settings.schema import TRAININGS, Recipe, Section, Settings, Training

S = TypeVar("S", bound=Section)
CLOSE = 0.75  # how alike two names must be to pass for a slip of the finger


@dataclass(frozen=True)
class Row:
    """One line of the table: a model with its overrides applied, and how it is trained."""

    model: str
    training: Training
    paper: str
    published_cider: float | None
    recipe: Recipe

    @property
    def name(self) -> str:
        return f"{self.model}-{self.training}"


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Override key by key, as Snakemake does with config files."""
    merged = dict(base)
    for key, value in overrides.items():
        below = merged.get(key)
        both_sections = isinstance(value, Mapping) and isinstance(below, Mapping)
        merged[key] = merge(merged[key], value) if both_sections else value
    return merged


def load_settings(config: Mapping[str, Any]) -> Settings:
    _refuse(list(_misspelt_names(config)))
    settings = _validate(Settings, config)
    for name, recipe in settings.recipes.items():
        _require(f"recipes.{name}.features", recipe.features, settings.features)
    select_rows(settings)
    return settings


def select_rows(settings: Settings) -> list[Row]:
    """The rows that `rows` names, in its order. Every model is checked, selected or not."""
    rows = {}
    for name, model in settings.models.items():
        _require(f"models.{name}.recipe", model.recipe, settings.recipes)
        merged = merge(settings.recipes[model.recipe].model_dump(), model.overrides)
        recipe = _validate(Recipe, merged, f"models.{name}.overrides.")
        _require(f"models.{name}.overrides.features", recipe.features, settings.features)
        for training in TRAININGS:
            row = Row(name, training, model.paper, model.published_cider.get(training), recipe)
            rows[row.name] = row
    for name in settings.rows:
        _require("rows", name, rows)
    return [rows[name] for name in settings.rows]


def _refuse(faults: list[str]) -> None:
    if faults:
        raise InputError("The config cannot be used:\n" + "\n".join(f"  {fault}" for fault in faults))


def _require(key: str, name: str, valid: Mapping[str, Any]) -> None:
    try:
        one_of(valid)(name)
    except ValueError as error:
        _refuse([f"{key}: {name!r} {error}"])


def _validate(section: type[S], values: Mapping[str, Any], prefix: str = "") -> S:
    try:
        return section.model_validate(values)
    except ValidationError as error:
        faults = [_describe(fault, section, values, prefix) for fault in error.errors()]
    _refuse(faults)
    raise AssertionError("a validation error lists at least one fault")


def _describe(fault: ErrorDetails, root: type[Section], values: Mapping[str, Any], prefix: str) -> str:
    path = [str(part) for part in fault["loc"] if part != "[key]"]
    key, given = prefix + ".".join(path), fault["input"]
    if fault["type"] in ("extra_forbidden", "invalid_key"):
        return f"{key}: unknown key; the nearest valid one is {prefix}{_nearest_key(path, root, values)}"
    if fault["type"] == "missing":
        return f"{key}: is required"
    cause = re.sub(r"^(Value error, |Input |String )", "", fault["msg"])
    if fault["type"] == "literal_error":
        cause += f"; the nearest is {nearest(given, re.findall(r'[a-z0-9-]{2,}(?=.(?:,| or|$))', cause))!r}"
    elif fault["type"] in ("model_type", "dict_type"):
        cause = "should be a section with keys of its own"
    elif fault["type"] == "tuple_type":
        cause = f"should be a list, such as [{given}]"
    elif fault["type"] == "path_type":
        cause = "should be a path"
    whole_section = isinstance(given, Mapping) and fault["type"] == "value_error"
    return f"{key}: {cause}" if whole_section else f"{key}: {given!r} {cause}"


def _nearest_key(path: list[str], root: type[Section], values: Mapping[str, Any]) -> str:
    """A close key in the same section, or else the same key in another, or else the closest sibling."""
    *parents, leaf = path
    siblings = _keys_at(parents, root)
    elsewhere = [key for key in _dotted(values) if key.rpartition(".")[2] == leaf.rpartition(".")[2]]
    elsewhere = [key for key in elsewhere if key != ".".join(path)]
    if "." in leaf and leaf in _dotted({k: v for k, v in values.items() if k != leaf}):
        *outer, inner = leaf.split(".")
        return "".join(f"{part}: {{" for part in outer) + f"{inner}: ..." + "}" * len(outer)
    if elsewhere and not nearest(leaf, siblings, CLOSE):
        return str(nearest(".".join(path), elsewhere))
    return ".".join([*parents, str(nearest(leaf, siblings))])


def _keys_at(path: list[str], kind: Any) -> list[str]:
    """The keys that the schema allows in the section at `path`."""
    for part in path:
        kind = kind.model_fields[part].annotation if hasattr(kind, "model_fields") else get_args(kind)[1]
        kind = next((arg for arg in get_args(kind) if type(None) in get_args(kind)), kind)  # X | None
    return list(kind.model_fields)


def _dotted(values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        yield f"{prefix}{key}"
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{key}.")


def _misspelt_names(config: Mapping[str, Any]) -> Iterator[str]:
    """Users name their own features, recipes and models, so the schema cannot catch a slip in those names.

    An entry counts as a slip when nothing refers to it and its name is close to an earlier entry's.
    """
    mentioned = set(_strings(config))
    for group in ("features", "recipes", "models"):
        entries = config.get(group)
        names = [str(name) for name in entries] if isinstance(entries, Mapping) else []
        for index, (name, entry) in enumerate(zip(names, entries.values() if names else (), strict=True)):
            in_use = "recipe" in _keys_of(entry) if group == "models" else name in mentioned
            if not in_use and (meant := nearest(name, names[:index], CLOSE)):
                yield f"{group}.{name}: nothing uses this name; the nearest valid key is {group}.{meant}"


def _keys_of(entry: Any) -> list[str]:
    return list(entry) if isinstance(entry, Mapping) else []


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            if key != "decoder":  # decoders share their names with recipes
                yield from _strings(inner)
    elif isinstance(value, str):
        yield value
