"""Reading images and captions, in any supported format, into the Parquet file that later stages read."""

import logging
from dataclasses import asdict
from functools import cache
from pathlib import Path

from pydantic import Field

from topicap.data import coco_download
from topicap.data.changes import caption_change, split_change
from topicap.data.dataset import Split
from topicap.data.fingerprint import (
    Fingerprint,
    fingerprint,
    fingerprint_of,
    limit_fingerprint,
    read_with_keys,
)
from topicap.data.holdout import copies_in_two_splits
from topicap.data.pictures import with_signatures
from topicap.data.read import locate
from topicap.data.settings import DatasetSettings
from topicap.data.stored import FILE, write_dataset
from topicap.data.subset import limit_dataset
from topicap.io.errors import InputError
from topicap.io.files import is_complete, read_json_or_empty
from topicap.io.settings import Section
from topicap.pipeline.cache import DIGESTS, SETTINGS, hash_of
from topicap.pipeline.plan import Plan
from topicap.pipeline.seen_pictures import add_missing_record
from topicap.pipeline.stage import Input, Job, Role, Stage, Unhashed
from topicap.pipeline.stages.download import add_download
from topicap.pipeline.stages.scenes import add_scenes

log = logging.getLogger(__name__)


class ReadsRawData(Stage):
    """A stage that reads the user's images or caption files."""

    source: Unhashed[DatasetSettings] = Field(serialization_alias="dataset")
    scenes: Input[Path | None] = None
    root: Unhashed[Path | None] = None  # from `dataset_root`, in the stages that open image files

    def raw_data(self) -> tuple[Path, DatasetSettings]:
        """Return the dataset's path, and the settings with which it is read."""
        if self.scenes:  # generated scenes that look alike are not copies of each other
            return self.scenes, self.source.model_copy(update={"splits": None, "near_copies": False})
        assert self.source.path
        return self.source.path, self.source


class DatasetStage(ReadsRawData):
    """Reads the dataset. The settings are its `Fingerprint`, so the run's hash depends on its contents."""

    rule, version, files = "dataset", 2, (FILE,)
    in_report = False
    shows_settings = False

    name: str
    split_name: str
    pictures: str
    places: str = Field(serialization_alias="files")
    images: dict[Split, str]
    captions: dict[Split, str]
    ids: dict[Split, str]
    counts: dict[str, int]
    facts: dict[Split, str] | None = None

    def run(self, job: Job) -> None:
        path, settings = self.raw_data()
        found, keys = read_with_keys(path, settings, job.work_dir / DIGESTS)
        now = coco_download.with_placeholders(found.root, fingerprint_of(found, keys), job.work_dir)
        now = limit_fingerprint(now, self.source)
        if now.is_limited:
            key_of = dict(zip((image.id for image in found.images), keys, strict=True))
            found = limit_dataset(found, self.source)
            keys = [key_of[image.id] for image in found.images]
        if settings.path and not self.dump(Role.SETTING).items() <= asdict(now).items():
            raise InputError(f"{path} has changed since the workflow started. Run the command again.")
        # A published split was read without opening its images.
        found = with_signatures(found, job.work_dir / DIGESTS, settings.near_copies)
        # The folder of generated scenes also holds its run's own files, which are no problem.
        problems = [] if self.scenes else found.problems
        # Missing image files are not among these. Only extraction needs them, and it reports them itself.
        for problem in [*problems, *copies_in_two_splits(found.images)]:
            log.warning(problem)
        write_dataset(job.folder, found, keys)
        earlier = self._earlier_reading(job)
        if earlier and (change := split_change(earlier, job.folder) or caption_change(earlier, job.folder)):
            log.warning(
                f"Models are trained anew, because {change}. The earlier models stay in "
                f"{job.work_dir / 'captioner'}, and their model folders still load."
            )

    def _earlier_reading(self, job: Job) -> Path | None:
        """Return the latest other run on these pictures, or None if any run had the same training data."""
        files = sorted(job.folder.parent.glob(f"*/{FILE}"), key=lambda file: file.stat().st_mtime)
        latest = None
        for file in files:
            settings = read_json_or_empty(file.parent / SETTINGS).get("settings", {})
            if (
                file.parent == job.folder
                or settings.get("pictures") != self.pictures
                or not is_complete(file)
            ):
                continue
            same_images = all(settings["images"][split] == self.images[split] for split in ("train", "val"))
            if same_images and settings["captions"]["train"] == self.captions["train"]:
                return None
            latest = file.parent
        return latest


@cache
def data_of(plan: Plan) -> Fingerprint:
    """Return the fingerprint of the data that the config's models see."""
    return limit_fingerprint(_whole_dataset(plan), plan.settings.dataset)


def _whole_dataset(plan: Plan) -> Fingerprint:
    dataset = plan.settings.dataset
    if scenes := add_scenes(plan):
        return Fingerprint.standing_for("synthetic", hash_of(scenes), dataset.scenes.model_dump())
    if add_download(plan):
        return coco_download.placeholder_fingerprint()
    assert dataset.path
    try:
        _prepare_kept_models(plan)
        root = _located_root(plan)
        return coco_download.with_placeholders(
            root, fingerprint(dataset.path, root, dataset, plan.digests), plan.settings.work_dir
        )
    except InputError as error:
        plan.add_error(str(error))
        return Fingerprint.standing_for("unread", "", {})


def dataset_root(plan: Plan) -> Path:
    """Return the folder to which the stored paths of the images are relative.

    It is found once for each plan and passed to the jobs. It is not kept in dataset.parquet, because a
    finished run must stay valid when the dataset's folder is moved.
    """
    dataset = plan.settings.dataset
    scenes = add_scenes(plan)
    if scenes:
        return scenes
    assert dataset.path
    if add_download(plan):
        return dataset.path
    try:
        return _located_root(plan)
    except InputError:
        return dataset.path  # `data_of` reports the error


@cache
def _located_root(plan: Plan) -> Path:
    dataset = plan.settings.dataset
    assert dataset.path
    return locate(dataset.path, dataset.splits)


def _prepare_kept_models(plan: Plan) -> None:
    """Check the folders in `dataset.keep_in_training`, and see that each has its record of pictures."""
    for folder in plan.settings.dataset.keep_in_training or ():
        if folder.resolve().is_relative_to(plan.settings.results_dir.resolve() / "models"):
            raise InputError(
                f"dataset.keep_in_training: this run may replace or move {folder}. Copy it elsewhere first."
            )
        add_missing_record(folder, plan.settings.work_dir)


@cache
def add_dataset(plan: Plan) -> Path:
    """Add the run that reads the dataset to the plan, and return its folder."""
    data, download = data_of(plan), add_download(plan)
    stage = DatasetStage(
        name=data.name,
        split_name=data.split_name,
        pictures=data.pictures,
        places=data.files,
        images=data.images,
        captions=data.captions,
        ids=data.ids,
        counts=data.counts,
        facts=data.facts,
        source=plan.settings.dataset,
        scenes=add_scenes(plan),
    )
    return plan.add(stage, data.name, after=[download] if download else [])


def caption_digests(plan: Plan, *splits: Split) -> list[str]:
    """Return the hash of each split's captions."""
    return [data_of(plan).captions[split] for split in splits]


class Subset(Section):
    """The setting that restricts a stage to a share of the training images."""

    share: float
    seed: int


def subset_of(plan: Plan, share: float) -> Subset | None:
    return None if share == 1 else Subset(share=share, seed=plan.settings.dataset.seed)
