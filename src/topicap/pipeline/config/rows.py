"""A row of a table is data: a recipe, some overrides on it, and a way of training."""

from collections.abc import Mapping
from dataclasses import dataclass

from topicap.pipeline.config.faults import refuse, require, validate
from topicap.pipeline.config.files import merge
from topicap.pipeline.config.schema import Recipe, Settings
from topicap.training.settings import TRAININGS, Training


@dataclass(frozen=True)
class Row:
    model: str
    training: Training
    paper: str
    published_cider: float | None
    recipe: Recipe

    @property
    def name(self) -> str:
        return f"{self.model}-{self.training}"


def all_rows(settings: Settings) -> dict[str, Row]:
    """Every model under every training that its recipe has, by name."""
    rows = {}
    for name, model in settings.models.items():
        recipe, paper = _resolve(settings, name, ())
        for training in TRAININGS:
            if getattr(recipe, training):
                row = Row(name, training, paper, model.published_cider.get(training), recipe)
                rows[row.name] = row
    return rows


def select_rows(settings: Settings) -> list[Row]:
    """The rows that `rows` names, in its order."""
    rows = all_rows(settings)
    return [rows[require("rows", name, rows)] for name in settings.rows]


def _resolve(settings: Settings, name: str, descendants: tuple[str, ...]) -> tuple[Recipe, str]:
    """A model's recipe with all its overrides applied, and its paper."""
    if name in descendants:
        refuse([f"models.{name}.like: these models go round in a circle: {', '.join(descendants)}"])
    model, key = settings.models[name], f"models.{name}"
    if model.like:
        base, paper = _resolve(
            settings, require(f"{key}.like", model.like, settings.models), (*descendants, name)
        )
    else:
        base, paper = settings.recipes[require(f"{key}.recipe", str(model.recipe), settings.recipes)], ""
    own = model.overrides.get("model")
    inherited = base.model.keys() - (own.keys() if isinstance(own, Mapping) else ())
    recipe = validate(Recipe, merge(base.model_dump(), model.overrides), f"{key}.overrides.", inherited)
    require(f"{key}.overrides.features", recipe.features, settings.features)
    return recipe, model.paper or paper
