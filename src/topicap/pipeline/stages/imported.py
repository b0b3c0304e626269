"""Importing region features that were made elsewhere."""

from pathlib import Path

from topicap.data.stored import read_identities
from topicap.features.imports.run import import_features
from topicap.features.store import FeatureStore
from topicap.features.writer import adopt_shards
from topicap.pipeline.job import Job
from topicap.pipeline.stages.shared import record_skipped, require_skipping


def imported(job: Job) -> None:
    images, identity = read_identities(job.inputs["dataset"]), job.settings["identity"]
    files = {str(image.id): image.file for image in images}
    adopt_shards(job.folder, sorted(set(job.folder.parent.iterdir()) - {job.folder}), set(files), identity)
    faults = import_features(Path(job.context["files"]), images, job.settings["ids"], job.folder, identity)
    require_skipping(job, "have no features to import", faults)
    store = FeatureStore(job.folder)
    record_skipped(job.folder, [(key, file) for key, file in files.items() if key not in store])
