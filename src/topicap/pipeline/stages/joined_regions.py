"""The stage that joins the detector's runs on each part (shard) of the images into one feature store."""

from pathlib import Path

from topicap.data.images import open_image
from topicap.features.settings import DETECTORS
from topicap.features.store import FeatureStore
from topicap.io.errors import InputError
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Job
from topicap.pipeline.stages.dataset import data_of
from topicap.pipeline.stages.regions import RegionsStage, add_regions
from topicap.pipeline.stores import ExtractionStage

REGION_WIDTH = 2048


class JoinedRegionsStage(ExtractionStage):
    """Builds the store that captioners read, and reports the images that no shard could read."""

    rule, version = "joined_regions", 1

    def run(self, job: Job) -> None:
        files = self.image_files()
        self.adopt(job, files)
        store = FeatureStore(job.folder)
        unreadable = []
        for key, path in files.items():
            if key in store:
                continue
            try:
                open_image(path)
            except InputError as error:
                unreadable.append(str(error))
            else:
                raise InputError(f"No shard holds {path}. Delete {job.work_dir / 'regions'} and run again.")
        self.record_unreadable(job, unreadable)

    def numbers_per_image(self) -> int:
        return self.features.min_regions * REGION_WIDTH


def add_joined_regions(plan: Plan, features: str) -> Path:
    """Add a detector's shards and the run that joins them, and return the joined store's folder."""
    _refuse_seen_test_images(plan, features)
    shards = [add_regions(plan, features, index) for index in range(plan.settings.compute.shards)]
    return JoinedRegionsStage.add(plan, features, RegionsStage.version, after=shards)


def _refuse_seen_test_images(plan: Plan, features: str) -> None:
    """Stop the workflow if the detector was trained on images that this split holds out."""
    settings, data = plan.settings.features[features], data_of(plan)
    if settings.allow_seen_images or not settings.detector_has_seen_test_images(data.name, data.split_name):
        return
    if data.split_name.startswith("karpathy"):
        remedy = "Set it to detectron2:visual-genome, the papers' detector, which has not seen them."
    else:
        remedy = "Use Karpathy's split (dataset.splits) with detectron2:visual-genome, or a grid backbone."
    plan.add_error(
        f"features.{features}.backbone: {settings.backbone} was trained on "
        f"{DETECTORS[settings.network].trained_on}. Its training images overlap this split's test images, "
        f"which inflates the scores. {remedy} To go on regardless, with a note in every table, set "
        f"features.{features}.allow_seen_images to true."
    )
