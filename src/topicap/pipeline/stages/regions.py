"""Running a detector over one shard of the images."""

from collections.abc import Iterator
from pathlib import Path

from topicap.pipeline.extraction import ExtractionStage
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Job, TorchStage, Unhashed
from topicap.pipeline.stages.detector_env import add_detector_env, python_faults


class RegionsStage(ExtractionStage, TorchStage):
    """It passes over images that cannot be read. `joined_regions` names those of all shards at once."""

    rule, version = "regions", 1
    cost = "extraction"
    in_report = False
    files, optional_files = (), ("*.arrow",)  # a shard may get no image

    shard: tuple[int, int]  # its number, and how many there are
    python: Unhashed[Path]

    def run(self, job: Job) -> None:
        from topicap.features.detector.regions import RegionExtractor

        extractor = RegionExtractor(self.backbone, self.features, self.set_up_device(job), self.python)
        number, shards = self.shard
        files = {key: file for key, file in self.image_files().items() if int(key, 16) % shards == number}
        self.extract(job, extractor, files, self.compute.batch_images)

    def faults(self, folder: Path) -> Iterator[str]:
        yield from python_faults(self.python)

    def numbers_per_image(self) -> int:
        return 0  # they are counted for the joined store


def add_regions(plan: Plan, features: str, number: int) -> Path:
    (python, after), compute = add_detector_env(plan), plan.settings.compute
    own = {"shard": (number, compute.shards), "python": python, "compute": compute}
    return RegionsStage.add(
        plan, features, RegionsStage.version, f"-{number + 1}of{compute.shards}", after, **own
    )
