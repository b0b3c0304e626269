"""The text that the priors learn from, which may include captions that have no images."""

import logging
from pathlib import Path

import pyarrow as pa

from topicap.data.stored import read_split
from topicap.data.subset import subset
from topicap.io.digests import path_digest
from topicap.io.errors import InputError
from topicap.io.parquet import open_parquet, write_parquet
from topicap.io.text import read_text
from topicap.pipeline.data_plan import DIGESTS
from topicap.pipeline.job import Job
from topicap.text.tokens import tokenize

log = logging.getLogger(__name__)
FORMAT = 1
FILE = "captions.parquet"
STRUCTURED = (".json", ".jsonl", ".csv", ".tsv", ".parquet", ".xlsx", ".token")


def extra_captions(job: Job) -> None:
    path = Path(job.context["path"])
    if path.is_dir() or path.suffix.lower() in STRUCTURED:
        raise InputError(
            f"priors.extra_captions: {path} should be a plain text file with one caption a line."
        )
    if path_digest(path, job.work_dir / DIGESTS) != job.settings["digest"]:
        raise InputError(f"{path} has changed since the workflow started. Run the command again.")
    captions = [tokens for tokens in map(tokenize, read_text(path).splitlines()) if tokens]
    if not captions:
        raise InputError(f"priors.extra_captions: {path} holds no words.")
    write_parquet(job.folder / FILE, [pa.table({"tokens": captions})], FORMAT)


def captions_to_learn_from(job: Job) -> list[list[str]]:
    """The training split's, or its subset's, and the extra ones."""
    images = subset(read_split(job.inputs["dataset"], "train"), **job.settings.get("subset", {}))
    captions = [tokens for image in images for tokens in image.tokens]
    if "extra_captions" not in job.inputs:
        return captions
    with open_parquet(job.inputs["extra_captions"] / FILE, FORMAT) as file:
        extra = file.read()["tokens"].to_pylist()
    dataset, known = job.inputs["dataset"], set(map(tuple, extra))
    held_out = [
        tokens
        for image in read_split(dataset, "val") + read_split(dataset, "test")
        for tokens in image.tokens
    ]
    if leaked := sum(tuple(tokens) in known for tokens in held_out):
        log.warning(
            f"{leaked:,} of the {len(held_out):,} validation and test captions are also in "
            "priors.extra_captions. If that is more than chance, the scores will be too good."
        )
    return captions + extra
