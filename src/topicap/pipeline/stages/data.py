"""The download, scenes, the dataset's Parquet form, and the vocabulary."""

import logging
from dataclasses import asdict
from pathlib import Path

from topicap.data import coco_download
from topicap.data.fingerprint import fingerprint_of, read_with_keys
from topicap.data.repeats import in_two_splits
from topicap.data.scenes import write_scenes
from topicap.data.settings import DatasetSettings
from topicap.data.stored import read_split, write_dataset
from topicap.io.errors import InputError
from topicap.pipeline.data_plan import DIGESTS
from topicap.pipeline.job import Job
from topicap.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)


def source_of(job: Job) -> tuple[Path, DatasetSettings]:
    """Where a job's raw data lies, and how it is read."""
    settings = DatasetSettings(**job.context["dataset"])
    if settings.path:
        return settings.path, settings
    return job.inputs["scenes"], settings.model_copy(update={"splits": None})


def download(job: Job) -> None:
    path, settings = source_of(job)
    for part in coco_download.lacking(settings):
        coco_download.install(path, coco_download.ARCHIVES[part], settings.mirror)
    found, keys = read_with_keys(path, settings, job.work_dir / DIGESTS)
    captions = sum(len(image.captions) for image in found.images)
    coco_download.vouch_for(found.root, fingerprint_of(found, keys), captions)


def scenes(job: Job) -> None:
    write_scenes(job.folder, job.settings["counts"], job.settings["seed"])


def dataset(job: Job) -> None:
    path, settings = source_of(job)
    found, keys = read_with_keys(path, settings, job.work_dir / DIGESTS)
    now = coco_download.under_promised_names(found.root, fingerprint_of(found, keys))
    if settings.path and not job.settings.items() <= asdict(now).items():
        raise InputError(f"{path} has changed since the workflow started. Run the command again.")
    for problem in [*found.problems, *in_two_splits(found.images, keys)]:
        log.warning(problem)
    write_dataset(job.folder, found, keys)


def vocabulary(job: Job) -> None:
    min_count = job.settings["min_count"]
    captions = (tokens for image in read_split(job.inputs["dataset"], "train") for tokens in image.tokens)
    found = Vocabulary.count(captions, min_count)
    if not found.words:
        raise InputError(f"No word occurs {min_count} times in the training captions. Lower text.min_count.")
    log.info(f"{len(found.words):,} words occur {min_count} times or more in the training captions.")
    found.save(job.folder)
