"""Linking the files of a detector's shards into one store."""

from pathlib import Path

from topicap.data.images import open_image
from topicap.features.store import FeatureStore
from topicap.io.errors import InputError
from topicap.pipeline.extraction import ExtractionStage
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Job
from topicap.pipeline.stages.regions import RegionsStage, add_regions


class JoinedRegionsStage(ExtractionStage):
    rule, version = "joined_regions", 1

    def run(self, job: Job) -> None:
        self.adopt(job, files := self.image_files())
        store, unreadable = FeatureStore(job.folder), []
        for path in (path for key, path in files.items() if key not in store):
            try:
                open_image(path)
            except InputError as error:
                unreadable.append(str(error))
            else:
                raise InputError(f"No shard holds {path}. Delete {job.work_dir / 'regions'} and run again.")
        self.record_unreadable(job, unreadable)

    def numbers_per_image(self) -> int:
        return self.features.min_regions * 2048


def add_joined_regions(plan: Plan, features: str) -> Path:
    shards = [add_regions(plan, features, number) for number in range(plan.settings.compute.shards)]
    return JoinedRegionsStage.add(plan, features, RegionsStage.version, after=shards)
