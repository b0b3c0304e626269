"""Scoring a run's test captions."""

import json
from dataclasses import asdict

from topicap.data.stored import read_split
from topicap.files import write_json
from topicap.metrics.scoring import score_captions
from topicap.runs.job import Job
from topicap.runs.plan import CORENLP

FORMAT = 1


def score(job: Job) -> None:
    results = json.loads((job.inputs["captions"] / "test_captions.json").read_text(encoding="utf-8"))
    references = {image.id: image.texts for image in read_split(job.inputs["dataset"], "test")}
    scores = score_captions(
        [result["caption"] for result in results],
        [references[result["image_id"]] for result in results],
        job.settings["metrics"],
        job.work_dir / CORENLP,
    )
    write_json(job.folder / "scores.json", {"format": FORMAT, **asdict(scores)})
