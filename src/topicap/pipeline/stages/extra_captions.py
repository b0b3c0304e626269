"""Reading captions that have no images, and the text that the priors learn from."""

import logging
from pathlib import Path

import pyarrow as pa

from topicap.data.stored import read_split
from topicap.data.subset import subset
from topicap.io.digests import path_digest
from topicap.io.errors import InputError
from topicap.io.parquet import open_parquet, write_parquet
from topicap.io.text import read_text
from topicap.pipeline.cache import DIGESTS
from topicap.pipeline.config.schema import PriorSettings
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Input, Job, Stage, Unhashed
from topicap.pipeline.stages.dataset import Subset
from topicap.text.tokens import Writing, tokenize

log = logging.getLogger(__name__)
FORMAT = 1
FILE = "captions.parquet"
STRUCTURED = (".json", ".jsonl", ".csv", ".tsv", ".parquet", ".xlsx", ".token")


class ExtraCaptionsStage(Stage):
    rule, version, files = "extra_captions", 1, (FILE,)

    digest: str
    path: Unhashed[Path]

    def run(self, job: Job) -> None:
        path = self.path
        if path.is_dir() or path.suffix.lower() in STRUCTURED:
            raise InputError(
                f"priors.extra_captions: {path} should be a plain text file with one caption a line."
            )
        if path_digest(path, job.work_dir / DIGESTS) != self.digest:
            raise InputError(f"{path} has changed since the workflow started. Run the command again.")
        lines = read_text(path).splitlines()
        writing = Writing.of(lines)
        captions = [tokens for line in lines if (tokens := tokenize(line, writing))]
        if not captions:
            raise InputError(f"priors.extra_captions: {path} holds no words.")
        write_parquet(job.folder / FILE, [pa.table({"tokens": captions})], FORMAT)


def add_extra_captions(plan: Plan, priors: PriorSettings) -> Path | None:
    if (path := priors.extra_captions) is None:
        return None
    return plan.add(ExtraCaptionsStage(digest=plan.content("priors.extra_captions", path), path=path), "text")


class LearnsFromText(Stage):
    subset: Subset | None = None
    dataset: Input[Path]
    extra_captions: Input[Path | None] = None

    def training_text(self) -> list[list[str]]:
        """The captions of the training split or its subset, and the extra ones."""
        images = subset(read_split(self.dataset, "train"), **dict(self.subset or {}))
        captions = [tokens for image in images for tokens in image.tokens]
        if not self.extra_captions:
            return captions
        with open_parquet(self.extra_captions / FILE, FORMAT) as file:
            extra = file.read()["tokens"].to_pylist()
        known, others = (
            set(map(tuple, extra)),
            read_split(self.dataset, "val") + read_split(self.dataset, "test"),
        )
        held_out = [tuple(tokens) for image in others for tokens in image.tokens]
        if leaked := sum(tokens in known for tokens in held_out):
            log.warning(
                f"{leaked:,} of the {len(held_out):,} validation and test captions are also in "
                "priors.extra_captions. If that is more than chance, the scores will be too good."
            )
        return captions + extra
