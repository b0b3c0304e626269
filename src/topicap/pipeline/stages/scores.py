"""Scoring a run's test captions."""

import json

from topicap.data.stored import read_split
from topicap.io.errors import InputError
from topicap.io.records import write_record
from topicap.metrics.scoring import score_captions
from topicap.pipeline.job import Job
from topicap.pipeline.plan import CORENLP


def score(job: Job) -> None:
    results = json.loads((job.inputs["captions"] / "test_captions.json").read_text(encoding="utf-8"))
    references = {image.id: image.texts for image in read_split(job.inputs["dataset"], "test")}
    scores = score_captions(
        [result["caption"] for result in results],
        [references[result["image_id"]] for result in results],
        job.settings["metrics"],
        job.work_dir / CORENLP,
    )
    if scores.failed:  # a table cell that stayed empty for good would hide a fault that may pass
        raise InputError(
            f"{'; '.join(scores.notes)}. "
            f"Run again, or take {' and '.join(scores.failed)} out of evaluation.metrics."
        )
    write_record(
        job.folder, "scores", values=scores.values, cider_per_image=scores.cider_per_image, notes=scores.notes
    )
