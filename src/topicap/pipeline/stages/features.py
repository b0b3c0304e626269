"""A backbone and its environment, and the features that they give a dataset."""

from collections.abc import Mapping
from pathlib import Path

from topicap.data.images import open_image
from topicap.data.read import locate
from topicap.data.stored import read_files
from topicap.features.backbones import fetch_backbone
from topicap.features.detector import environment
from topicap.features.detector.regions import RegionExtractor
from topicap.features.detector.weights import fetch_detector
from topicap.features.extract import extract
from topicap.features.extractor import Extractor
from topicap.features.grid import GridExtractor
from topicap.features.settings import DETECTRON2, FeatureSettings
from topicap.features.store import FeatureStore
from topicap.features.writer import adopt_shards
from topicap.io.errors import InputError
from topicap.pipeline.artefact import STORES
from topicap.pipeline.job import Job
from topicap.pipeline.stages.data import source_of
from topicap.pipeline.stages.shared import hardware, record_skipped, require_skipping


def detector_env(job: Job) -> None:
    environment.create(job.settings["build"], job.folder)


def _detector_python(job: Job) -> Path:
    built = job.inputs.get("environment")
    return environment.python_in(built) if built else Path(job.context["python"])


def backbone(job: Job) -> None:
    source, _, name = job.settings["backbone"].partition(":")
    if source == DETECTRON2:
        fetch_detector(name, job.context["weights"], job.folder, _detector_python(job))
    else:
        fetch_backbone(job.settings["backbone"], job.context["weights"], job.folder)


def _files(job: Job) -> dict[str, Path]:
    path, dataset = source_of(job)
    root = locate(path, dataset.splits)
    return {key: root / file for key, file in read_files(job.inputs["dataset"])}


def _adopt(job: Job, files: Mapping[str, Path]) -> None:
    stores = {store for stage in STORES for store in job.work_dir.glob(f"{stage}/*")}
    adopt_shards(job.folder, sorted(stores - {job.folder}), set(files), job.settings["identity"])


def _extract(job: Job, files: Mapping[str, Path]) -> list[str]:
    _adopt(job, files)
    (compute, device, threads), settings = hardware(job), FeatureSettings(**job.settings["features"])
    extractor: Extractor
    if settings.source == DETECTRON2:
        extractor = RegionExtractor(job.inputs["backbone"], settings, device, _detector_python(job))
    else:
        extractor = GridExtractor(job.inputs["backbone"], settings, device)
    identity = job.settings["identity"]
    return extract(extractor, files, job.folder, identity, batch=compute.batch_images, threads=threads)


def _finish(job: Job, unreadable: list[str]) -> None:
    require_skipping(job, "cannot be read", unreadable)
    store, images = FeatureStore(job.folder), read_files(job.inputs["dataset"])
    record_skipped(job.folder, [(key, file) for key, file in images if key not in store])


def features(job: Job) -> None:
    _finish(job, _extract(job, _files(job)))


def regions(job: Job) -> None:
    """One shard of a detector's work. `joined_regions` names the unreadable images of all of them at once."""
    number, shards = job.settings["shard"]
    _extract(job, {key: file for key, file in _files(job).items() if int(key, 16) % shards == number})


def joined_regions(job: Job) -> None:
    files = _files(job)
    _adopt(job, files)
    store, unreadable = FeatureStore(job.folder), []
    for path in (path for key, path in files.items() if key not in store):
        try:
            open_image(path)
        except InputError as error:
            unreadable.append(str(error))
        else:
            raise InputError(f"No shard holds {path}. Delete {job.work_dir / 'regions'} and run again.")
    _finish(job, unreadable)
