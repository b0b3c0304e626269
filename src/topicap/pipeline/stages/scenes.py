"""The `scenes` stage: generating the demo's synthetic images and captions."""

from pathlib import Path

from topicap.data.scenes import write_scenes
from topicap.data.settings import Scenes
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Job, Stage


class ScenesStage(Stage):
    rule, version, files = "scenes", 2, ("*.txt", "*/*")
    in_report = False

    counts: Scenes
    seed: int

    def run(self, job: Job) -> None:
        write_scenes(job.folder, self.counts.model_dump(), self.seed)


def add_scenes(plan: Plan) -> Path | None:
    """Add the run that generates scenes and return its folder, or None if the config names a dataset."""
    dataset = plan.settings.dataset
    if dataset.path:
        return None
    return plan.add(ScenesStage(counts=dataset.scenes, seed=dataset.seed), "synthetic")
