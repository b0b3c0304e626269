"""The settings that decide a row's scores, in a form in which two rows can be compared."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from topicap.io.shared_paths import shorten_paths
from topicap.models.settings import CLTASettings, GuidedSettings, NearestSettings, PretrainedSettings
from topicap.settings.rows import SEARCH_KEYS, Row
from topicap.settings.schema import PriorSettings, Settings

# The settings of training and decoding. All other settings define the model itself.
PROCEDURE = ("xe", "scst", "beam", "search", "train_share", "start_from")


def row_settings(settings: Settings, row: Row) -> dict[str, Any]:
    """Return the settings that the row reads, by dotted key. Seeds are left out."""
    recipe, model = row.recipe, row.recipe.architecture
    read: dict[str, Any] = {
        "ensemble": [(member.name, seed) for member, seed in row.members],
        "features": settings.features[recipe.features].as_read().model_dump(),
        "text": settings.text.model_dump(),
        "model": model.model_dump(),
        "xe": recipe.xe.model_dump(),
        "beam": recipe.beam,
        "search": recipe.search.model_dump(exclude={"seed"}),
        "train_share": recipe.train_share,
        "start_from": recipe.start_from,
    }
    if row.training == "scst" and recipe.scst:
        read["scst"] = recipe.scst.model_dump()

    priors: dict[str, Any] = {}
    if isinstance(model, CLTASettings):
        read["kl_weight"] = recipe.kl_weight
        priors |= row.priors.model_dump(include={"lda", "extra_captions"})
    if recipe.sae.kind != "none":
        read["sae"] = recipe.sae.model_dump()
        priors |= auto_encoder_settings(row.priors, recipe.sae.kind)
    if priors and recipe.train_share < 1:
        priors["from_subset"] = row.priors.from_subset
    read["priors"] = priors

    if isinstance(model, GuidedSettings):
        unread = {"seed"} if model.order_embeddings else {"seed", "retrieval"}
        read["guidance"] = row.guidance.model_dump(exclude=unread)
    return _flatten(read)


def shown_settings(settings: Settings, row: Row) -> dict[str, Any]:
    """Return `row_settings` for a reader: without the keys that have no effect, and without local paths."""
    read, model = row_settings(settings, row), row.recipe.architecture
    if row.members:
        members = [
            member.name if seed is None else f"{member.name}-seed{seed}" for member, seed in row.members
        ]
        read = {key: value for key, value in read.items() if key.partition(".")[0] in SEARCH_KEYS}
        return {"ensemble": members, **read}

    # Most keys of `features` belong to other kinds of backbone. `describe_features` gives those in use.
    features = settings.features[row.recipe.features].as_read()
    at_default = features.model_dump().keys() - features.model_dump(exclude_defaults=True).keys()
    unread = {"ensemble", *(f"features.{key}" for key in at_default - {"backbone"})}
    if isinstance(model, PretrainedSettings | NearestSettings):  # They have no layers or vocabulary of ours.
        unread |= {"model.attention", "model.width", "model.word_width", "model.dropout", "text.min_count"}
    else:
        read.setdefault("sae.kind", "none")  # so that a row with an auto-encoder is seen to differ
    if not row.recipe.xe.epochs:
        unread |= {key for key in read if key.startswith("xe.") and key != "xe.epochs"}
    return shorten_paths(to_jsonable_python({key: value for key, value in read.items() if key not in unread}))


def auto_encoder_settings(priors: PriorSettings, kind: str) -> dict[str, Any]:
    """Return the keys of `priors` that an auto-encoder of this kind reads, except for its seed."""
    keys = {"sae", "extra_captions", "word_drop"} if kind == "denoising" else {"sae", "extra_captions"}
    return priors.model_dump(include=keys)


def differing_keys(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    """Return the keys whose values differ, and those that only one side has."""
    return [key for key in {**first, **second} if first.get(key) != second.get(key)]


def confounds(settings: Settings, baseline: Row, method: Row) -> list[str]:
    """Return the settings of training and decoding that change together with the method.

    The method is a change to the model, or self-critical training. If two rows differ in neither, then the
    settings of training and decoding are what is being tested, and there are no confounds.
    """
    keys = differing_keys(row_settings(settings, baseline), row_settings(settings, method))
    procedure = [key for key in keys if key.partition(".")[0] in PROCEDURE]
    if baseline.training != method.training:
        procedure = [key for key in procedure if not key.startswith("scst.")]
    return procedure if len(procedure) < len(keys) else []


def _flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= _flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat
