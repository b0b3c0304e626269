"""The arguments that several results share: a table's row, and a gallery of test images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from topicap.features.settings import DETECTORS, DETECTRON2, IMPORTED, FeatureSettings
from topicap.pipeline.config.faults import require
from topicap.pipeline.config.rows import Row
from topicap.pipeline.plan import Plan

Arguments = dict[str, Any]
SPLIT_NOTES = {
    "karpathy": "Karpathy split",
    "karpathy-subset": "part of the Karpathy split",
    "official": "official split",
    "lists": "own split lists",
    "seeded": "seeded split",
    "partly-seeded": "own split, completed by a seeded draw",
}


def row_named(plan: Plan, model: str, training: str = "xe") -> Row:
    return plan.rows[require("row", f"{model}-{training}", plan.rows)]


def as_published(plan: Plan) -> bool:
    """Whether the data is the papers', so that their figures may stand in a measured row."""
    return (plan.data.name, plan.data.split_name) == ("coco", "karpathy")


def describe_features(features: FeatureSettings) -> str:
    if features.files:
        return f"imported from {features.files.name}"
    name = features.backbone if features.source == DETECTRON2 else features.network
    if features.weights == "untrained":
        name = f"untrained {name}"
    elif features.weights != "pretrained":
        name = f"{name} ({Path(features.weights).name})"
    if features.source == DETECTRON2:
        counts = " to ".join(map(str, dict.fromkeys([features.min_regions, features.max_regions])))
        return f"{name} {counts} bottom-up regions"
    return f"{name} {features.image_size}px {features.grid}x{features.grid} grid"


def describe_data(plan: Plan) -> Arguments:
    synthetic = plan.data.name == "synthetic"
    note = "synthetic scenes, not photographs" if synthetic else SPLIT_NOTES[plan.data.split_name]
    return {"dataset": plan.data.name, "note": note}


def describe_row(plan: Plan, row: Row) -> Arguments:
    seeds, features = plan.settings.seeds, plan.settings.features[row.recipe.features]
    missing = 0 if features.source == IMPORTED else len(plan.data.missing)
    has_seen = features.source == DETECTRON2 and features.weights != "untrained" and plan.data.name == "coco"
    return {
        "paper": row.paper,
        "model": row.model,
        "training": row.training,
        **describe_data(plan),
        "missing_images": missing,
        "features": describe_features(features),
        "features_note": DETECTORS[features.network].note if has_seen else "",
        "seeds": seeds,
        "published_cider": row.published_cider if as_published(plan) and not missing else None,
        "captions": [plan.captions(row, seed) for seed in seeds],
        "scores": [plan.scores(row, seed) for seed in seeds],
    }


def describe_gallery(plan: Plan) -> Arguments:
    dataset = plan.settings.dataset
    return {
        "dataset": plan.dataset,
        "source": str(dataset.path) if dataset.path else plan.scenes,
        "splits": str(dataset.splits) if dataset.path and dataset.splits else None,
        "count": plan.settings.papers.figure_images,
    }


def side_by_side(plan: Plan, models: Sequence[str]) -> Arguments:
    captions = {model: plan.captions(row_named(plan, model), plan.settings.seeds[0]) for model in models}
    return {"gallery": describe_gallery(plan), "captions": captions}


def look_inside(plan: Plan, row: Row) -> Arguments:
    """For a figure that runs a trained model on test images."""
    return {
        "gallery": describe_gallery(plan),
        "captioner": plan.captioner(row, plan.settings.seeds[0]),
        "features": plan.features(row.recipe.features),
        "beam": row.recipe.beam,
    }
