"""The base class of the stages that extract features from image files."""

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
    """A stage that fills a feature store by running a backbone or a detector over the dataset's images."""

    features: FeatureSettings
    backbone: Input[Path]

    @classmethod
    def add(
        cls,
        plan: Plan,
        features: str,
        version: int,
        suffix: str = "",
        after: Sequence[Path] = (),
        **fields: Any,
    ) -> Path:
        """Add a run for the config's `features.<features>` to the plan, and return its folder.

        `version` is the version of the stage that computes the features, `suffix` ends the folder's name,
        `after` lists runs that must finish first, and `fields` are the subclass's own fields.
        """
        settings = plan.settings.features[features].as_read()
        data, source = data_of(plan), plan.settings.dataset
        if data.missing and not source.skip_bad_images:
            plan.add_error(
                f"{source.path} lacks {len(data.missing):,} of the images that its annotations name: "
                f"{some_of(data.missing)}. Add them, or set dataset.skip_bad_images to true."
            )
        backbone = add_backbone(plan, features)
        if settings.source != PRETRAINED:  # Local weights are hashed by their content, and not their path.
            settings = settings.model_copy(update={"weights": plan.stage(backbone, BackboneStage).weights})
        options = settings.model_dump(exclude={"backbone", "weights"}, exclude_defaults=True)
        stage = cls(
            features=settings,
            identity=digest([hash_of(backbone), options, version]),
            backbone=backbone,
            dataset=add_dataset(plan),
            scenes=add_scenes(plan),
            source=source,
            root=dataset_root(plan),
            **fields,
        )
        name = f"{data.name}-{network_name(plan, features)}{suffix}"
        return plan.add(stage, name, parts={"dataset": data.pictures}, after=after)

    def image_files(self) -> dict[str, Path]:
        """Return the path of each of the dataset's images, by its key in the store."""
        assert self.root
        return {key: self.root / file for key, file in read_files(self.dataset)}

    def extract(self, job: Job, extractor: "Extractor", files: Mapping[str, Path], batch: int) -> list[str]:
        """Fill the run's store, reusing other stores' files. Return a message for each unreadable image."""
        import torch

        from topicap.features.extractor import extract

        self.adopt(job, files)
        return extract(
            extractor, files, job.folder, self.identity, batch=batch, threads=torch.get_num_threads()
        )

    def record_unreadable(self, job: Job, errors: Sequence[str]) -> None:
        """Record the unreadable images as skipped, or stop if `dataset.skip_bad_images` is off."""
        self.record_skipped(job, read_files(self.dataset), "cannot be read", errors)
