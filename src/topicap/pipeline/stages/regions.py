"""The stage that runs a detector over one shard of the images.

The images are divided into `compute.shards` parts, called shards, so that several jobs can share the work.
"""

from collections.abc import Iterator
from pathlib import Path

from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Job, TorchStage, Unhashed
from topicap.pipeline.stages.detector_env import add_detector_env, python_errors
from topicap.pipeline.stores import ExtractionStage


class RegionsStage(ExtractionStage, TorchStage):
    """Extracts one shard's regions. It skips unreadable images, which `joined_regions` reports together."""

    rule, version = "regions", 1
    cost = "extraction"
    in_report = False
    files, optional_files = (), ("*.arrow",)  # A shard of a small dataset may get no image.

    shard: tuple[int, int]  # this shard's index, and the number of shards
    python: Unhashed[Path]  # the Python that has detectron2

    def run(self, job: Job) -> None:
        from topicap.features.detector.regions import RegionExtractor

        device = self.set_up_device(job)
        extractor = RegionExtractor(self.backbone, self.features, device, self.python, require_gpu=True)
        all_files = self.image_files()
        if self.features.check_weights and self.features.weights != "untrained":
            extractor.check_trained(all_files.values())  # Every shard checks the same images, so all agree.
        index, shards = self.shard
        files = {key: file for key, file in all_files.items() if int(key, 16) % shards == index}
        self.extract(job, extractor, files, self.compute.batch_images)

    def preflight_errors(self, folder: Path) -> Iterator[str]:
        yield from python_errors(self.python, self.compute.device)

    def numbers_per_image(self) -> int:
        return 0  # The joined store links to these files, and their size is counted there.


def add_regions(plan: Plan, features: str, index: int) -> Path:
    """Plan the detector's run on part `index` of the images, counted from 0, and return its folder."""
    python, after = add_detector_env(plan)
    compute = plan.settings.compute
    return RegionsStage.add(
        plan,
        features,
        RegionsStage.version,
        suffix=f"-{index + 1}of{compute.shards}",
        after=after,
        shard=(index, compute.shards),
        python=python,
        compute=compute,
    )
