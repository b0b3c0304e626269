"""Generating scenes and their captions, for the demo."""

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
    dataset = plan.settings.dataset
    return (
        None if dataset.path else plan.add(ScenesStage(counts=dataset.scenes, seed=dataset.seed), "synthetic")
    )
