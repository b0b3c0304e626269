"""Captioning the test split."""

from pathlib import Path

from topicap.features.join import skipped_keys
from topicap.inference.captions_file import FILE, write_captions
from topicap.io.files import write_record
from topicap.pipeline.decoding import DecodingStage
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Job
from topicap.settings.rows import Row


class CaptionsStage(DecodingStage):
    rule, version, files, split = "captions", 1, (FILE, "summary.json"), "test"
    cost = "decoding"
    shares_gpu = True

    def run(self, job: Job) -> None:
        store, images, captions = self.decode(job)
        write_captions(job.folder, dict(zip((image.id for image in images), captions, strict=True)))
        write_record(job.folder, "summary", unreadable_images=len(skipped_keys(store)))


def add_captions(plan: Plan, row: Row, seed: int) -> Path:
    """Plan the captioning of the test split by the row's model, and return the run's folder."""
    return CaptionsStage.add(plan, row, seed)
