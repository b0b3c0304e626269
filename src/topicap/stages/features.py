"""Fetching a backbone, and extracting a dataset's features with it."""

from topicap.data.read import locate
from topicap.data.stored import read_files
from topicap.errors import InputError
from topicap.features.backbones import fetch_backbone
from topicap.features.extract import Extractor, adopt_shards, extract
from topicap.features.store import FeatureStore
from topicap.runs.job import Job
from topicap.settings.schema import FeatureSettings
from topicap.stages.data import source_of
from topicap.stages.shared import hardware, record_skipped


def backbone(job: Job) -> None:
    fetch_backbone(job.settings["backbone"], job.context["weights"], job.folder)


def features(job: Job) -> None:
    path, dataset = source_of(job)
    root, images = locate(path, dataset.splits), read_files(job.inputs["dataset"])
    files, identity = {key: root / file for key, file in images}, job.settings["identity"]
    others = [folder for folder in sorted(job.folder.parent.iterdir()) if folder != job.folder]
    adopt_shards(job.folder, others, set(files), identity)

    compute, device, threads = hardware(job)
    extractor = Extractor(job.inputs["backbone"], FeatureSettings(**job.settings["features"]), device)
    unreadable = extract(extractor, files, job.folder, identity, batch=compute.batch_images, threads=threads)
    if unreadable and not dataset.skip_bad_images:
        raise InputError(
            f"{len(unreadable):,} of the images cannot be read:\n  "
            + "\n  ".join(unreadable[:20])
            + "\nReplace them, or set dataset.skip_bad_images to true. The others' features are kept."
        )
    store = FeatureStore(job.folder)
    record_skipped(job.folder, [(key, file) for key, file in images if key not in store])
