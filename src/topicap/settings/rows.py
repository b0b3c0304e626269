"""Resolve the name of a table row, such as `updown-clta-xe`, into the settings that train it.

The name is a model from the config's `models`, and a training method. The model is a recipe, or another
model, with some overrides.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from topicap.features.settings import PRETRAINED
from topicap.models.settings import GuidedSettings, NearestSettings, PretrainedSettings
from topicap.settings.errors import refuse, require, validate
from topicap.settings.files import merge, own_model_keys
from topicap.settings.schema import GuidanceSettings, PriorSettings, Recipe, Settings
from topicap.settings.trials import Trial, as_overrides, trials_of
from topicap.training.settings import TRAININGS, Training

SEARCH_KEYS = ("beam", "search")  # the keys of a recipe that affect only decoding


@dataclass(frozen=True)
class Row:
    """One line of the results table, with all of its model's overrides applied."""

    name: str
    model: str
    training: Training
    paper: str
    published_cider: float | None
    recipe: Recipe
    priors: PriorSettings
    guidance: GuidanceSettings
    start: "Row | Path | None" = None
    members: tuple[tuple["Row", int | None], ...] = ()  # of an ensemble, each with its own seed if it has one

    @property
    def features(self) -> list[str]:
        """The names of the config's `features` that the row reads. Only an ensemble has several."""
        return list(dict.fromkeys(row.recipe.features for row, _ in self.members)) or [self.recipe.features]

    @property
    def is_pretrained(self) -> bool:
        """Whether the row, or a member of its ensemble, is a pretrained vision-language model."""
        own = isinstance(self.recipe.architecture, PretrainedSettings)
        return own or any(row.is_pretrained for row, _ in self.members)


class Rows:
    """Resolves rows by name.

    `winner` returns a sweep's best trial. By default the first trial is used, which is enough to validate a
    config before the sweep has run. With `strict`, overriding a key of `model` that neither the row's
    decoder nor its attention reads is an error.
    """

    def __init__(
        self, settings: Settings, winner: Callable[[str], Trial] | None = None, strict: bool = False
    ) -> None:
        self.settings, self.strict = settings, strict
        self.winner = winner or (lambda name: trials_of(name, settings.sweeps[name])[0])
        self._models: dict[str, Row] = {}
        self._open: list[str] = []  # the models that are being resolved

    def names_of(self, model: str) -> list[str]:
        """Return a model's row names: <model>-xe, and <model>-scst or, if it has no `scst`, just <model>."""
        row = self._model(model)
        return [f"{model}-xe", f"{model}-scst" if row.recipe.scst else model]

    def named(self, key: str, name: str) -> Row:
        """Return the row of this name. `key` is the config key that refers to it, for error messages."""
        model, _, training = name.rpartition("-")
        if not (training in TRAININGS and model in self.settings.models):
            model = name
        if model not in self.settings.models or name not in self.names_of(model):
            require(key, name, [n for n in self._likely_names() if n != name])
        how: Training = "scst" if name == f"{model}-scst" else "xe"
        published = self.settings.models[model].published_cider.get(how)
        return replace(self._model(model), name=name, training=how, published_cider=published)

    def trial(self, sweep: str, trial: Trial) -> Row:
        """Return the sweep's row with one trial's settings applied."""
        key, own = f"sweeps.{sweep}", self.settings.sweeps[sweep]
        row = self._changed(self.named(f"{key}.row", own.row), own.overrides, f"{key}.overrides.")
        return self._changed(row, as_overrides(trial), f"{key}.settings.")

    def _likely_names(self) -> list[str]:
        """Return row names to suggest in an error, without resolving any further model."""
        return [
            name
            for model, entry in self.settings.models.items()
            for name in (self.names_of(model) if model in self._models else [f"{model}-xe"])
        ]

    @contextmanager
    def _resolving(self, name: str) -> Iterator[None]:
        """Track the models that are being resolved, to detect a model that is built on itself."""
        if name in self._open:
            refuse([f"models.{name}: these models go round in a circle: {', '.join(self._open)}"])
        self._open.append(name)
        try:
            yield
        finally:
            self._open.pop()

    def _model(self, name: str) -> Row:
        """Return the model's cross-entropy row, with all its overrides applied."""
        if name not in self._models:
            model = self.settings.models[name]
            with self._resolving(name):
                row = self._changed(self._base(name), model.overrides, f"models.{name}.overrides.")
            self._models[name] = replace(
                row, name=f"{name}-xe", model=name, training="xe", paper=model.paper or row.paper
            )
        return self._models[name]

    def _base(self, name: str) -> Row:
        """Return the row that the model's own overrides are applied to."""
        settings, model, key = self.settings, self.settings.models[name], f"models.{name}"
        if model.like:
            return self._model(require(f"{key}.like", model.like, settings.models))
        if model.winner_of:
            sweep = require(
                f"{key}.winner_of", model.winner_of, settings.sweeps or ["(the config has no sweeps)"]
            )
            row = self.named(f"sweeps.{sweep}.row", settings.sweeps[sweep].row)
            return self._changed(row, as_overrides(self.winner(sweep)), f"sweeps.{sweep}.settings.")
        if model.ensemble:
            return self._ensemble(f"{key}.ensemble", model.ensemble)
        recipe = settings.recipes[require(f"{key}.recipe", str(model.recipe), settings.recipes)]
        return Row(name, name, "xe", "", None, recipe, settings.priors, settings.guidance)

    def _ensemble(self, key: str, names: tuple[str, ...]) -> Row:
        """Return an ensemble's row. A member named <row>-seed2 uses seed 2 instead of the ensemble's."""
        members: list[tuple[Row, int | None]] = []
        for name in names:
            seeded = re.fullmatch(r"(.+)-seed(\d{1,9})", name)
            row, seed = self.named(key, seeded[1] if seeded else name), int(seeded[2]) if seeded else None
            members += [(inner, seed if own is None else own) for inner, own in row.members] or [(row, seed)]
        first = members[0][0]
        for row, _ in members:
            ours, theirs = self._vocabulary(first), self._vocabulary(row)
            if theirs != ours:
                refuse(
                    [
                        f"{key}: members must share a vocabulary, but {first.name} writes {ours}, and "
                        f"{row.name} writes {theirs}"
                    ]
                )
        recipe = first.recipe.model_copy(update={"scst": None, "start_from": None})
        return replace(first, paper="", recipe=recipe, start=None, members=tuple(members))

    def _vocabulary(self, row: Row) -> str:
        """Describe the row's output tokens. Rows with the same description can form an ensemble."""
        if row.is_pretrained:
            return f"the tokens of {self.settings.features[row.recipe.features].network}"
        if isinstance(row.recipe.architecture, NearestSettings):
            return f"whole captions from {row.recipe.train_share:.0%} of the training images"
        return "the words of the training captions"

    def _changed(self, row: Row, overrides: Mapping[str, Any], prefix: str) -> Row:
        """Return the row with `overrides` applied to its recipe. `prefix` is their key in the config."""
        others = [key for key in overrides if key not in SEARCH_KEYS]
        if row.members and others:
            refuse(
                [f"{prefix}{others[0]}: an ensemble is not trained, so only `beam` and `search` can change"]
            )
        must_be_read = own_model_keys(prefix.removesuffix("."), overrides) if self.strict else set()
        recipe = validate(Recipe, merge(row.recipe.model_dump(), overrides), prefix, must_be_read)
        require(f"{prefix}features", recipe.features, self.settings.features)
        priors, guidance = self.settings.priors, self.settings.guidance
        if recipe.priors:
            priors = validate(PriorSettings, merge(priors.model_dump(), recipe.priors), f"{prefix}priors.")
        if recipe.guidance:
            values = merge(guidance.model_dump(), recipe.guidance)
            guidance = validate(GuidanceSettings, values, f"{prefix}guidance.")
        start = self._start(f"{prefix}start_from", recipe.start_from)
        row = replace(row, recipe=recipe, priors=priors, guidance=guidance, start=start)
        if errors := [f"{prefix}{message}" for message in recipe_errors(recipe, self.settings)]:
            refuse(errors)
        return row

    def _start(self, key: str, name: str | None) -> "Row | Path | None":
        """Resolve `start_from` to a row or a model folder. If the name could be either, it is the row."""
        if name is None:
            return None
        folder, models = Path(name).expanduser(), self.settings.models
        is_row = name in models or name.rpartition("-")[0] in models or not (folder.exists() or "/" in name)
        return self.named(key, name) if is_row else folder


def all_rows(settings: Settings, strict: bool = False) -> dict[str, Row]:
    """Return every row that the config can name: each model with each training method of its recipe."""
    rows = Rows(settings, strict=strict)
    return {name: rows.named("models", name) for model in settings.models for name in rows.names_of(model)}


def select_rows(settings: Settings) -> list[Row]:
    """Return the rows that the config's `rows` lists, in that order."""
    rows = all_rows(settings)
    return [rows[require("rows", name, rows)] for name in settings.rows]


def recipe_errors(recipe: Recipe, settings: Settings) -> Iterator[str]:
    """Yield an error for each pair of the recipe's settings that conflict, starting with its key."""
    model = recipe.architecture
    is_pretrained, is_nearest = isinstance(model, PretrainedSettings), isinstance(model, NearestSettings)
    if recipe.beam % recipe.search.groups:
        yield f"beam: {recipe.beam} should be a multiple of search.groups ({recipe.search.groups})"
    if not (recipe.xe.epochs or recipe.start_from or is_pretrained or is_nearest):
        yield "xe.epochs: 0 should be greater than or equal to 1, unless the row has `start_from`"
    if is_nearest and (recipe.xe.epochs or recipe.scst or recipe.start_from):
        yield (
            "model.decoder: nearest learns nothing, so it takes `xe.epochs: 0`, and no `scst` or `start_from`"
        )
    if (is_nearest or is_pretrained) and recipe.sae.kind != "none":
        yield f"sae.kind: the auto-encoder does not share the tokens of the decoder {model.decoder}. Use none"
    if is_pretrained and (recipe.scst or recipe.xe.sampling_step):
        yield (
            "model.decoder: pretrained is tuned on true captions alone, so it takes no `scst` or "
            "`xe.sampling_step`"
        )
    if is_pretrained and settings.features[recipe.features].source != PRETRAINED:
        yield (
            "features: the decoder pretrained needs features whose backbone is "
            f"`{PRETRAINED}:<name or folder>`"
        )
    if isinstance(model, GuidedSettings) and model.one_topic and recipe.start_from:
        yield (
            "start_from: a model with `one_topic` cannot start from another, whose topics are not this row's"
        )
