"""What the stages that caption a split share."""

from pathlib import Path
from typing import ClassVar

from topicap.data.dataset import Split
from topicap.data.stored import Example
from topicap.features.store import FeatureStore
from topicap.inference.settings import SearchSettings
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Input, Job, TorchStage
from topicap.pipeline.stages.captioner import CaptionerStage, add_captioner, feature_parts
from topicap.pipeline.stages.features import image_digest
from topicap.pipeline.stores import open_split
from topicap.runtime.user_code import PROJECT
from topicap.settings.rows import Row


class DecodingStage(TorchStage):
    evaluates = "captioner"
    split: ClassVar[Split]

    beam: int
    search: SearchSettings = SearchSettings()
    captioner: Input[Path]
    dataset: Input[Path]
    features: Input[Path]
    more_features: Input[tuple[Path, ...]] = ()

    def decode(self, job: Job) -> tuple[FeatureStore, list[Example], list[str]]:
        from topicap.inference.captioner import Captioner
        from topicap.runtime.devices import computing_in, inference_precision

        store, images = open_split(self.dataset, [self.features, *self.more_features], self.split)
        captioner = Captioner.load(self.captioner / "model", device := self.set_up_device(job), PROJECT)
        keys, batch = [image.key for image in images], self.compute.batch_images
        with computing_in(inference_precision(self.compute.precision, device), device):
            return store, images, captioner.caption_store(store, keys, self.beam, batch, self.search)

    @classmethod
    def add(cls, plan: Plan, row: Row, seed: int) -> Path:
        trained = plan.stage(captioner := add_captioner(plan, row, seed), CaptionerStage)
        stage = cls(
            beam=row.recipe.beam,
            search=row.recipe.search,
            captioner=captioner,
            dataset=trained.dataset,
            features=trained.features,
            more_features=trained.more_features,
            compute=plan.settings.compute,
        )
        parts = feature_parts(plan, row) | {"dataset": image_digest(plan, row.recipe.features, cls.split)}
        return plan.add(stage, f"{plan.runs[captioner].name}-beam{stage.beam}", parts)
