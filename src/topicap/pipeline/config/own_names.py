"""The default config gained names that a config for release 0.1.0 was free to use. There, the user's win."""

from collections.abc import Mapping, Sequence
from typing import Any

BASES = {"recipe", "like", "winner_of", "ensemble"}  # the keys that say what a model is built on

# The name of a recipe, and perhaps of features, with the models that are built on it.
LATER = {
    "transformer": ("transformer", "transformer-clta", "transformer-clta-sae"),
    "pretrained": ("pretrained", "pretrained-zero"),
    "nearest": ("nearest",),
}


def make_way(default: Mapping[str, Any], own: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Both configs, without what is built on a default entry whose name `own` gives another meaning."""
    default, own = dict(default), dict(own)
    for name, models in LATER.items():
        if not _at(default, "recipes", name):  # an earlier release's file
            continue
        if _has_own_recipe(own, name) or (_at(default, "features", name) and _has_own_features(own, name)):
            _drop(default, "features", [name])
            _drop(default, "recipes", [name])
        elif not any(_has_own_base(own, model, default) for model in models):
            continue
        _drop(default, "models", models)
        # A shipped config may hold overrides for the models that are now gone.
        _drop(own, "models", [model for model in models if not _at(own, "models", model).keys() & BASES])
        rows = [f"{model}-xe" for model in models]
        default["comparisons"] = [pair for pair in default.get("comparisons", ()) if pair[0] not in rows]
    return default, own


def _has_own_recipe(own: Mapping[str, Any], name: str) -> bool:
    recipe = _at(own, "recipes", name)
    return recipe.keys() >= {"features", "model", "xe"} and _at(recipe, "model").get("decoder", name) != name


def _has_own_features(own: Mapping[str, Any], name: str) -> bool:
    backbone = _at(own, "features", name).get("backbone")
    return bool(backbone) and not str(backbone).startswith(f"{name}:")


def _has_own_base(own: Mapping[str, Any], model: str, default: Mapping[str, Any]) -> bool:
    theirs, ours = _at(own, "models", model), _at(default, "models", model)
    return any(theirs[key] != ours.get(key) for key in theirs.keys() & BASES)


def _drop(config: dict[str, Any], group: str, names: Sequence[str]) -> None:
    if entries := _at(config, group):
        config[group] = {name: entry for name, entry in entries.items() if name not in names}


def _at(section: Any, *keys: str) -> Mapping[str, Any]:
    """Empty where the config has no such section. The schema reports one of a wrong type."""
    for key in keys:
        section = section.get(key) if isinstance(section, Mapping) else None
    return section if isinstance(section, Mapping) else {}
