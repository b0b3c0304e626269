"""What the stages that fill a feature store share."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import ClassVar

from topicap.features.store import FeatureStore
from topicap.features.writer import adopt_shards
from topicap.io.digests import file_stats
from topicap.io.errors import InputError
from topicap.io.files import read_json_or_empty, write_record
from topicap.pipeline.cache import SETTINGS
from topicap.pipeline.stage import Input, Job
from topicap.pipeline.stages.dataset import ReadsRawData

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
                + "\nReplace them, or set dataset.skip_bad_images to true. The others' features are kept."
            )
        if not any(job.folder.glob("*.arrow")):
            raise InputError(
                f"All of the images {what}, such as {errors[0] if errors else 'those that are missing'}"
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
