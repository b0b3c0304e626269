"""The stage that captions the validation split with a row's own beam size and search, and computes CIDEr."""

from pathlib import Path

from topicap.io.files import write_record
from topicap.metrics.validation import Validation
from topicap.pipeline.decoding import DecodingStage
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Job
from topicap.settings.rows import Row


class ValidationStage(DecodingStage):
    rule, version, files, split = "validation", 1, ("scores.json",), "val"
    cost = "decoding"
    shares_gpu = True

    def run(self, job: Job) -> None:
        _, images, captions = self.decode(job)
        scores = Validation([image.texts for image in images], images[0].language)(captions)
        write_record(job.folder, "scores", val_cider=float(scores.mean()))


def add_validation(plan: Plan, row: Row, seed: int) -> Path:
    """Add the run that scores a row on the validation split to the plan, and return its folder."""
    return ValidationStage.add(plan, row, seed)
