"""What several results hand to `report/`: a table's row, and a gallery of test images."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from topicap.features.settings import DETECTORS, DETECTRON2, IMPORTED, PRETRAINED, USER_CLASS, FeatureSettings
from topicap.pipeline.config.rows import Row
from topicap.pipeline.plan import Plan
from topicap.pipeline.results.result import Writer
from topicap.pipeline.stages.captioner import CaptionerStage, add_captioner
from topicap.pipeline.stages.captions import add_captions
from topicap.pipeline.stages.dataset import add_dataset, data_of
from topicap.pipeline.stages.scenes import add_scenes
from topicap.pipeline.stages.scores import add_scores
from topicap.report.inputs import Gallery, TableRow, TrainedModel
from topicap.report.table import join_notes

WEB_NOTE = "the backbone's training pairs are not public, and may hold these images"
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
    if features.source == PRETRAINED:
        return f"the vision encoder of {name}"
    return f"{name} {features.image_size}px {features.grid}x{features.grid} grid"


def table_row(plan: Plan, row: Row, **more_columns: object) -> TableRow:
    data, seeds = data_of(plan), plan.settings.seeds
    features = [plan.settings.features[name] for name in row.features]
    missing = 0 if all(own.source == IMPORTED for own in features) else len(data.missing)
    detectors = (own.network for own in features if own.source == DETECTRON2 and own.weights != "untrained")
    seen = [DETECTORS[name].note for name in detectors if data.name == "coco"]
    seen += [WEB_NOTE for own in features if own.is_trained_on_the_web and data.name != "synthetic"]
    is_trained = bool(row.recipe.xe.epochs) or row.training == "scst"
    return TableRow(
        name=row.name,
        paper=row.paper,
        model=row.model,
        training="ensemble" if row.members else row.training if is_trained else "none",
        dataset=data.name,
        note=data_note(plan),
        missing_images=missing,
        features=" + ".join(dict.fromkeys(map(describe_features, features))),
        features_note=join_notes(seen),
        seeds=seeds,
        published_cider=row.published_cider if is_papers_data(plan) and not missing else None,
        beam=row.recipe.beam,
        is_pretrained=row.is_pretrained,
        captioners=[add_captioner(plan, row, seed) for seed in seeds],
        captions=[add_captions(plan, row, seed) for seed in seeds],
        scores=[add_scores(plan, row, seed) for seed in seeds],
        more_columns=more_columns,
        is_baseline=not (is_trained or row.members or row.start),
        start_from=row.recipe.start_from or "",
    )


def xe_rows(plan: Plan, models: Sequence[str]) -> list[TableRow]:
    return [table_row(plan, plan.row(f"{model}-xe")) for model in models]


def trained_model(plan: Plan, row: Row) -> TrainedModel:
    captioner = add_captioner(plan, row, plan.settings.seeds[0])
    stage = plan.stage(captioner, CaptionerStage)
    return TrainedModel(captioner, stage.features, row.recipe.beam, stage.more_features)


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
