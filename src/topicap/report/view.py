"""`results/` as a view of one config: what it should show, and keeping it apart from earlier views."""

import logging
from datetime import datetime
from pathlib import Path
from typing import TypedDict

from topicap.digests import digest, recall
from topicap.files import write_json
from topicap.runs.plan import Plan
from topicap.settings.load import Row
from topicap.settings.schema import FeatureSettings

log = logging.getLogger(__name__)
VERSION = 1  # raise it when the same runs would give other files under results/
OURS = ("table2.csv", "models")  # anything else in the folder is the user's, and is never moved


class RowView(TypedDict):
    """Folders are relative to the work folder; `captions` and `scores` have one for each seed."""

    name: str
    paper: str
    model: str
    training: str
    features: str
    beam: int
    published_cider: float | None
    captioner: str
    backbones: dict[str, str]
    captions: list[str]
    scores: list[str]


class View(TypedDict):
    work_dir: str
    dataset: str
    split: str
    pictures: str
    missing_images: int
    seeds: list[int]
    left_out: list[str]
    rows: list[RowView]


def describe_view(plan: Plan, rows: list[Row]) -> View:
    settings, data = plan.settings, plan.data
    comparable = (data.name, data.split_name) == ("coco", "karpathy")
    return View(
        work_dir=str(settings.work_dir),
        dataset=data.name,
        split=data.split_name,
        pictures=data.pictures,
        missing_images=len(data.missing),
        seeds=list(settings.seeds),
        left_out=list(plan.left_out.values()),
        rows=[
            RowView(
                name=row.name,
                paper=row.paper,
                model=row.model,
                training=row.training,
                features=describe_features(settings.features[row.recipe.features]),
                beam=row.recipe.beam,
                published_cider=row.published_cider if comparable else None,
                captioner=plan.captioner(row, settings.seeds[0]).folder,
                backbones={"backbone": plan.backbone(row.recipe.features).folder},
                captions=[plan.captions(row, seed).folder for seed in settings.seeds],
                scores=[plan.scores(row, seed).folder for seed in settings.seeds],
            )
            for row in rows
        ],
    )


def describe_features(features: FeatureSettings) -> str:
    name = features.backbone.partition(":")[2]
    if features.weights == "untrained":
        name = f"untrained {name}"
    elif features.weights != "pretrained":
        name = f"{name} ({Path(features.weights).name})"
    return f"{name} {features.image_size}px {features.grid}x{features.grid} grid"


def mark_view(results: Path, view: View) -> Path:
    """A file that is newer than every result of another view.

    Going back to an earlier config makes no input newer, and Snakemake's own record of parameters is lost
    with `.snakemake/`. Without this file an out-of-date table could pass for the current one.
    """
    stamp, wanted = results / ".view.json", {"view": digest([VERSION, view])}
    if recall(stamp) != wanted:
        write_json(stamp, wanted)
    return stamp


def set_aside_other_dataset(results: Path, view: View) -> None:
    """Move the results of another dataset to `earlier/`, before anything overwrites them."""
    record, now = results / ".dataset.json", {"name": view["dataset"], "pictures": view["pictures"]}
    before = recall(record)
    present = [results / name for name in OURS if (results / name).exists()]
    if before != now and present:
        earlier = results / "earlier" / f"{before.get('name', 'unknown')}-{datetime.now():%Y%m%d-%H%M%S}"
        earlier.mkdir(parents=True)
        for path in present:
            path.rename(earlier / path.name)
        log.info(f"The results of another dataset were moved to {earlier}.")
    write_json(record, now)
