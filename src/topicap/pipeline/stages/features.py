"""Extracting a backbone's pooled and grid features into a store; and which store a config's features mean."""

from functools import cache
from pathlib import Path
from typing import Any

from topicap.data.dataset import Split
from topicap.features.settings import DETECTRON2, IMPORTED
from topicap.pipeline.extraction import ExtractionStage
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Job, TorchStage
from topicap.pipeline.stages.dataset import caption_digests, data_of
from topicap.pipeline.stages.imported import add_imported
from topicap.pipeline.stages.joined_regions import add_joined_regions
from topicap.pipeline.stores import StoreStage
from topicap.runtime.user_code import PROJECT


class FeaturesStage(ExtractionStage, TorchStage):
    rule, version = "features", 1
    cost = "extraction"

    def run(self, job: Job) -> None:
        from topicap.features.grid import GridExtractor
        from topicap.runtime.devices import inference_precision

        precision = inference_precision(self.compute.precision, device := self.set_up_device(job))
        extractor = GridExtractor(self.backbone, self.features, device, PROJECT, precision)
        self.record_unreadable(
            job, self.extract(job, extractor, self.image_files(), self.compute.batch_images)
        )

    def numbers_per_image(self) -> int:
        is_wide = self.features.source == "torchvision" and not self.features.network.startswith(_NARROW)
        least = {"torchvision": 512, "huggingface": 384}.get(self.features.source, 1)
        return self.features.grid**2 * (2048 if is_wide else least)


_NARROW = ("resnet18", "resnet34", "vgg")


@cache
def add_features(plan: Plan, features: str) -> Path:
    source = plan.settings.features[features].source
    if source == IMPORTED:
        return add_imported(plan, features)
    if source == DETECTRON2:
        return add_joined_regions(plan, features)
    return FeaturesStage.add(plan, features, FeaturesStage.version, compute=plan.settings.compute)


def identity_of(plan: Plan, features: str) -> str:
    return plan.stage(add_features(plan, features), StoreStage).identity


def image_digest(plan: Plan, features: str, split: Split) -> str:
    """Of a split's images, as far as these features depend on them."""
    data = data_of(plan)
    return (data.ids if plan.settings.features[features].source == IMPORTED else data.images)[split]


def training_parts(plan: Plan, features: str) -> dict[str, Any]:
    """What a model reads of the dataset and of the store. A change to the test split retrains nothing."""
    train, val = caption_digests(plan, "train", "val")
    read = [image_digest(plan, features, "train"), train, image_digest(plan, features, "val"), val]
    return {"dataset": read, "features": identity_of(plan, features)}
