"""What several results hand to `report/`: a table's row, and a gallery of test images."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from topicap.features.settings import DETECTORS, DETECTRON2, IMPORTED, USER_CLASS, FeatureSettings
from topicap.pipeline.config.rows import Row
from topicap.pipeline.plan import Plan
from topicap.pipeline.results.result import Writer
from topicap.pipeline.stages.captioner import add_captioner
from topicap.pipeline.stages.captions import add_captions
from topicap.pipeline.stages.dataset import add_dataset, data_of
from topicap.pipeline.stages.features import add_features
from topicap.pipeline.stages.scenes import add_scenes
from topicap.pipeline.stages.scores import add_scores
from topicap.report.inputs import Gallery, TableRow, TrainedModel

SPLIT_NOTES = {
    "karpathy": "Karpathy split",
    "karpathy-subset": "part of the Karpathy split",
    "official": "official split",
    "lists": "own split lists",
    "seeded": "seeded split",
    "partly-seeded": "own split, completed by a seeded draw",
}


def is_papers_data(plan: Plan) -> bool:
    """Only then may a published figure stand in a measured row."""
    return (data_of(plan).name, data_of(plan).split_name) == ("coco", "karpathy")


def data_note(plan: Plan) -> str:
    data = data_of(plan)
    return "synthetic scenes, not photographs" if data.name == "synthetic" else SPLIT_NOTES[data.split_name]


def describe_features(features: FeatureSettings) -> str:
    if features.files:
        return f"imported from {features.files.name}"
    name = features.backbone if features.source in (DETECTRON2, USER_CLASS) else features.network
    if features.weights == "untrained":
        name = f"untrained {name}"
    elif features.weights != "pretrained":
        name = f"{name} ({Path(features.weights).name})"
    if features.source == DETECTRON2:
        counts = " to ".join(map(str, dict.fromkeys([features.min_regions, features.max_regions])))
        return f"{name} {counts} bottom-up regions"
    return f"{name} {features.image_size}px {features.grid}x{features.grid} grid"


def table_row(plan: Plan, row: Row, **more_columns: object) -> TableRow:
    data, seeds, features = data_of(plan), plan.settings.seeds, plan.settings.features[row.recipe.features]
    missing = 0 if features.source == IMPORTED else len(data.missing)
    has_seen = features.source == DETECTRON2 and features.weights != "untrained" and data.name == "coco"
    return TableRow(
        paper=row.paper,
        model=row.model,
        training=row.training,
        dataset=data.name,
        note=data_note(plan),
        missing_images=missing,
        features=describe_features(features),
        features_note=DETECTORS[features.network].note if has_seen else "",
        seeds=seeds,
        published_cider=row.published_cider if is_papers_data(plan) and not missing else None,
        captions=[add_captions(plan, row, seed) for seed in seeds],
        scores=[add_scores(plan, row, seed) for seed in seeds],
        more_columns=more_columns,
    )


def xe_rows(plan: Plan, models: Sequence[str]) -> list[TableRow]:
    return [table_row(plan, plan.row(f"{model}-xe")) for model in models]


def trained_model(plan: Plan, row: Row) -> TrainedModel:
    captioner = add_captioner(plan, row, plan.settings.seeds[0])
    return TrainedModel(captioner, add_features(plan, row.recipe.features), row.recipe.beam)


def gallery(plan: Plan, count: int | None = None) -> Gallery:
    dataset = plan.settings.dataset
    source = add_scenes(plan) or dataset.path
    assert source
    return Gallery(
        add_dataset(plan),
        source,
        dataset.path and dataset.splits,
        count or plan.settings.papers.figure_images,
    )


def side_by_side(plan: Plan, models: Sequence[str]) -> Writer:
    from topicap.report.gallery import draw_side_by_side

    captions = {
        model: add_captions(plan, plan.row(f"{model}-xe"), plan.settings.seeds[0]) for model in models
    }
    return partial(draw_side_by_side, gallery=gallery(plan), captions=captions)
