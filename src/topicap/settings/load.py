"""Validate the merged config, and turn it into `Settings`."""

from collections.abc import Iterator, Mapping
from typing import Any

from topicap.io.errors import TYPO_SIMILARITY, closest_name
from topicap.settings.errors import refuse, require, validate
from topicap.settings.files import own_model_keys
from topicap.settings.rows import Rows, all_rows, select_rows
from topicap.settings.schema import Recipe, Settings
from topicap.settings.trials import as_overrides, trials_of

BASES = {"recipe", "like", "winner_of", "ensemble"}  # the keys that say what a model is built on


def load_settings(config: Mapping[str, Any]) -> Settings:
    """Return the settings, or raise an InputError that names each invalid key or reference."""
    typos = list(_misspelt_names(config))
    if typos:
        refuse(typos)
    settings = validate(Settings, config)
    for name, recipe in settings.recipes.items():
        require(f"recipes.{name}.features", recipe.features, settings.features)
        given = config["recipes"][name]
        validate(Recipe, given, f"recipes.{name}.", own_model_keys(f"recipes.{name}", given))
    rows = all_rows(settings, strict=True)
    select_rows(settings)
    _check_sweeps(settings)
    for name in strings_in(settings.comparisons):
        require("comparisons", name, rows)
    for paper in ("prior", "guided"):
        for result, names in getattr(settings.papers, paper):
            for name in strings_in(names):
                require(f"papers.{paper}.{result}", name, settings.models)
    return settings


def _check_sweeps(settings: Settings) -> None:
    """Check that every trial of every sweep is a valid row, and that its settings have an effect."""
    rows = Rows(settings, strict=True)
    for name, sweep in settings.sweeps.items():
        for trial in trials_of(name, sweep):
            if rows.trial(name, trial).training == "xe" and "scst" in as_overrides(trial):
                refuse(
                    [
                        f"sweeps.{name}.settings: `scst` changes nothing in {sweep.row}. Sweep the "
                        "model's -scst row"
                    ]
                )


def _misspelt_names(config: Mapping[str, Any]) -> Iterator[str]:
    """Yield an error for each entry of `features`, `recipes` or `models` whose name looks like a typo.

    Users choose these names, so the schema cannot check them. A name counts as a typo when it is close to an
    earlier entry's name and nothing refers to it, as with `recipes: {updwon: ...}`.
    """
    mentioned = set(strings_in(config))
    for group in ("features", "recipes", "models"):
        entries = config.get(group)
        if not isinstance(entries, Mapping):
            continue
        earlier: list[str] = []
        for name, entry in entries.items():
            has_base = isinstance(entry, Mapping) and entry.keys() & BASES
            meant = closest_name(name, earlier, TYPO_SIMILARITY)
            if meant and not has_base and name not in mentioned:
                yield f"{group}.{name}: nothing uses this name; the nearest valid key is {group}.{meant}"
            earlier.append(str(name))


def strings_in(value: Any) -> Iterator[str]:
    """Yield every string value in nested mappings and lists. Keys are not included."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from strings_in(inner)
