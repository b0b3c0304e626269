"""The base classes of the stages that fill a feature store, by extraction or by import."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from topicap.data.stored import read_files
from topicap.features.settings import PRETRAINED, FeatureSettings
from topicap.features.store import FeatureStore, adopt_shards
from topicap.io.digests import digest, file_stats
from topicap.io.errors import InputError, some_of
from topicap.io.files import read_json_or_empty, write_record
from topicap.pipeline.cache import SETTINGS, hash_of
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Input, Job
from topicap.pipeline.stages.backbone import BackboneStage, add_backbone, network_name
from topicap.pipeline.stages.dataset import ReadsRawData, add_dataset, data_of, dataset_root
from topicap.pipeline.stages.scenes import add_scenes

STORES = ("features", "regions", "joined_regions", "imported")  # their rules


class StoreStage(ReadsRawData):
    """The base class of the stages whose run folder is a feature store."""

    files: ClassVar[tuple[str, ...]] = ("*.arrow", "skipped.json")

    identity: str  # a digest of the backbone and its settings; it does not depend on the images
    dataset: Input[Path]

    def adopt(self, job: Job, keys: Collection[str]) -> None:
        """Hard-link other stores' files that hold these images, so that no image is extracted twice."""
        adopt_shards(job.folder, sorted(_stores(job.work_dir) - {job.folder}), set(keys), self.identity)

    def record_skipped(
        self, job: Job, files: Sequence[tuple[str, str]], what: str, errors: Sequence[str]
    ) -> None:
        """Record the images that have no features, or raise unless `dataset.skip_bad_images` is set.

        `files` holds the key and the file name of every image, and `what` completes "3 of the images ...".
        """
        if errors and not self.source.skip_bad_images:
            raise InputError(
                f"{len(errors):,} of the images {what}:\n  "
                + "\n  ".join(errors[:20])
                + "\nReplace the files named above, or set dataset.skip_bad_images to true. "
                "The others' features are kept."
            )
        if not any(job.folder.glob("*.arrow")):
            example = f" For example: {errors[0]}" if errors else " Their files are missing."
            raise InputError(
                f"No features were stored, because all of the images {what}. Check dataset.path and, for "
                f"imported features, their `files` and `ids`.{example}"
            )
        store = FeatureStore(job.folder)
        write_record(
            job.folder, "skipped", images=[{"key": k, "file": file} for k, file in files if k not in store]
        )

    def numbers_per_image(self) -> int:
        """Return a lower bound on the number of values that the store holds for each image."""
        raise NotImplementedError

    def disk_bytes(self, work_dir: Path, images: int) -> dict[Path, int]:
        """Return the store's size, minus the files that can be linked from stores with the same identity."""
        identities = {
            s: read_json_or_empty(s / SETTINGS).get("settings", {}).get("identity") for s in _stores(work_dir)
        }
        alike = (store for store, identity in identities.items() if identity == self.identity)
        stored = {Path(file).name: size for store in alike for file, size, _ in file_stats(store)}
        return {work_dir: max(0, 2 * images * self.numbers_per_image() - sum(stored.values()))}


def _stores(work_dir: Path) -> set[Path]:
    return {store for rule in STORES for store in work_dir.glob(f"{rule}/*")}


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
