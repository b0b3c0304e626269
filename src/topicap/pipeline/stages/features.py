"""The stage that extracts grid features, and the functions by which other stages find any feature store."""

from functools import cache
from pathlib import Path
from typing import Any

from topicap.data.dataset import Split
from topicap.features.settings import DETECTRON2, IMPORTED
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Job, TorchStage
from topicap.pipeline.stages.dataset import caption_digests, data_of
from topicap.pipeline.stages.imported import add_imported
from topicap.pipeline.stages.joined_regions import add_joined_regions
from topicap.pipeline.stores import ExtractionStage, StoreStage
from topicap.runtime.user_code import PROJECT


class FeaturesStage(ExtractionStage, TorchStage):
    """Stores each image's pooled vector and grid of regions from a backbone."""

    rule, version = "features", 1
    cost = "extraction"

    def run(self, job: Job) -> None:
        from topicap.features.extractor import GridExtractor
        from topicap.runtime.devices import inference_precision

        device = self.set_up_device(job)
        precision = inference_precision(self.compute.precision, device)
        extractor = GridExtractor(
            self.backbone, self.features, device, PROJECT, precision, self.compute.allows_int8
        )
        unreadable = self.extract(job, extractor, self.image_files(), self.compute.batch_images)
        self.record_unreadable(job, unreadable)

    def numbers_per_image(self) -> int:
        """Return a lower bound on the stored numbers per image, without loading the backbone."""
        if self.features.source == "torchvision":
            width = 512 if self.features.network.startswith(("resnet18", "resnet34", "vgg")) else 2048
        elif self.features.source == "huggingface":
            width = 384
        else:
            width = 1
        return self.features.grid**2 * width


@cache
def add_features(plan: Plan, features: str) -> Path:
    """Add the runs that extract or import `features.<features>`, and return the store's folder."""
    source = plan.settings.features[features].source
    if source == IMPORTED:
        return add_imported(plan, features)
    if source == DETECTRON2:
        return add_joined_regions(plan, features)
    return FeaturesStage.add(plan, features, FeaturesStage.version, compute=plan.settings.compute)


def identity_of(plan: Plan, features: str) -> str:
    """Return a digest of how these features are computed, which does not depend on the images."""
    return plan.stage(add_features(plan, features), StoreStage).identity


def image_digest(plan: Plan, features: str, split: Split) -> str:
    """Return a digest of a split's image files, or of only their ids if the features are imported."""
    data = data_of(plan)
    if plan.settings.features[features].source == IMPORTED:
        return data.ids[split]
    return data.images[split]


def training_parts(plan: Plan, features: str) -> dict[str, Any]:
    """Return the digests that a training run hashes in place of its whole dataset and store.

    They cover only the training and validation splits, so a change to the test split retrains nothing.
    """
    train, val = caption_digests(plan, "train", "val")
    digests = [image_digest(plan, features, "train"), train, image_digest(plan, features, "val"), val]
    return {"dataset": digests, "features": identity_of(plan, features)}
