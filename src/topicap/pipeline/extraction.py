"""What the stages that extract features from image files share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from topicap.data.stored import read_files
from topicap.features.settings import PRETRAINED, FeatureSettings
from topicap.io.digests import digest
from topicap.io.errors import some_of
from topicap.pipeline.cache import hash_of
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Input, Job
from topicap.pipeline.stages.backbone import BackboneStage, add_backbone, network_name
from topicap.pipeline.stages.dataset import add_dataset, data_of, dataset_root
from topicap.pipeline.stages.scenes import add_scenes
from topicap.pipeline.stores import StoreStage

if TYPE_CHECKING:
    from topicap.features.extractor import Extractor


class ExtractionStage(StoreStage):
    features: FeatureSettings
    backbone: Input[Path]

    @classmethod
    def add(
        cls, plan: Plan, features: str, version: int, suffix: str = "", after: Sequence[Path] = (), **own: Any
    ) -> Path:
        """`version` is that of the stage that computes the features, and `own` are the subclass's fields."""
        wanted, data, source = (
            plan.settings.features[features].as_read(),
            data_of(plan),
            plan.settings.dataset,
        )
        if data.missing and not source.skip_bad_images:
            plan.fault(
                f"{source.path} lacks {len(data.missing):,} of the images that its annotations name: "
                f"{some_of(data.missing)}. Add them, or set dataset.skip_bad_images to true."
            )
        backbone = add_backbone(plan, features)
        weights = plan.stage(backbone, BackboneStage).weights
        how = wanted.model_dump(exclude={"backbone", "weights"}, exclude_defaults=True)
        stage = cls(
            features=wanted
            if wanted.source == PRETRAINED
            else wanted.model_copy(update={"weights": weights}),
            identity=digest([hash_of(backbone), how, version]),
            backbone=backbone,
            dataset=add_dataset(plan),
            scenes=add_scenes(plan),
            source=source,
            root=dataset_root(plan),
            **own,
        )
        name = f"{data.name}-{network_name(plan, features)}{suffix}"
        return plan.add(stage, name, parts={"dataset": data.pictures}, after=after)

    def image_files(self) -> dict[str, Path]:
        """By each image's key."""
        assert self.root
        return {key: self.root / file for key, file in read_files(self.dataset)}

    def extract(self, job: Job, extractor: "Extractor", files: Mapping[str, Path], batch: int) -> list[str]:
        """Returns a line for each image that cannot be read."""
        import torch

        from topicap.features.extract import extract

        self.adopt(job, files)
        return extract(
            extractor, files, job.folder, self.identity, batch=batch, threads=torch.get_num_threads()
        )

    def record_unreadable(self, job: Job, faults: Sequence[str]) -> None:
        self.record_skipped(job, read_files(self.dataset), "cannot be read", faults)
