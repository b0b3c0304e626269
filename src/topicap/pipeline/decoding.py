"""The base class of the stages that caption a split with a trained model."""

from pathlib import Path
from typing import ClassVar

from topicap.data.dataset import Split
from topicap.data.stored import Example
from topicap.features.join import open_split
from topicap.features.store import FeatureStore
from topicap.inference.settings import SearchSettings
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Input, Job, TorchStage
from topicap.pipeline.stages.captioner import CaptionerStage, add_captioner, feature_parts
from topicap.pipeline.stages.dataset import data_of
from topicap.pipeline.stages.features import image_digest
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
        """Caption the split, and return the feature store, the split's images and their captions."""
        from topicap.inference.captioner import Captioner
        from topicap.runtime.devices import computing_in, inference_precision

        captioner = Captioner.load(self.captioner / "model", code=PROJECT)
        store, images = open_split(self.dataset, [self.features, *self.more_features], self.split)
        keys, batch = [image.key for image in images], self.compute.batch_images
        device = self.set_up_device(job)  # this takes the GPU, so it comes after loading
        captioner.decoder.to(device)
        with computing_in(inference_precision(self.compute.precision, device), device):
            facts = [image.facts for image in images]
            return store, images, captioner.caption_store(store, keys, self.beam, batch, self.search, facts)

    @classmethod
    def add(cls, plan: Plan, row: Row, seed: int) -> Path:
        """Add this stage and the row's captioner to the plan, and return this run's folder."""
        captioner = add_captioner(plan, row, seed)
        trained = plan.stage(captioner, CaptionerStage)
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
        facts = data_of(plan).facts
        if facts and trained.context_columns:
            parts["dataset"] = [parts["dataset"], facts[cls.split]]
        return plan.add(stage, f"{plan.runs[captioner].name}-beam{stage.beam}", parts)
