"""Reading captions that have no images, and the text that the priors learn from."""

import logging
import re
from pathlib import Path

import pyarrow as pa

from topicap.data.names import is_image
from topicap.data.stored import read_split
from topicap.data.subset import subset
from topicap.io.digests import path_digest
from topicap.io.errors import InputError
from topicap.io.parquet import open_parquet, write_parquet
from topicap.io.text import read_text
from topicap.pipeline.cache import DIGESTS
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Input, Job, Stage, Unhashed
from topicap.pipeline.stages.dataset import Subset, add_dataset, caption_digests
from topicap.settings.schema import PriorSettings
from topicap.text.tokens import Writing, tokenize

log = logging.getLogger(__name__)
FORMAT = 1
FILE = "captions.parquet"
STRUCTURED = (".json", ".jsonl", ".csv", ".tsv", ".parquet", ".xlsx", ".token")
_NUMBER_SIGNS = str.maketrans("", "", ".,:/")  # the only punctuation that tokens keep


class ExtraCaptionsStage(Stage):
    """Read `priors.extra_captions`, and drop every caption that validation or test also has."""

    rule, version, files = "extra_captions", 2, (FILE,)
    in_report = False
    shows_settings = False

    digest: str
    path: Unhashed[Path]
    dataset: Input[Path]

    def run(self, job: Job) -> None:
        path = self.path
        if path.is_dir() or path.suffix.lower() in STRUCTURED:
            raise InputError(
                f"priors.extra_captions: {path} should be a plain text file with one caption a line."
            )
        if path_digest(path, job.work_dir / DIGESTS) != self.digest:
            raise InputError(f"{path} has changed since the workflow started. Run the command again.")
        lines = read_text(path).splitlines()
        for number, line in enumerate(lines, 1):
            if is_image(name := re.split(r"[#\t,;| ]", line.strip(), maxsplit=1)[0].strip('"')):
                raise InputError(
                    f"priors.extra_captions: {path}, line {number} starts with the image name {name}. "
                    "Give a file with only a caption on each line."
                )
        writing = Writing.of(lines)
        captions = [tokens for line in lines if (tokens := tokenize(line, writing))]
        if not captions:
            raise InputError(f"priors.extra_captions: {path} holds no words.")
        images = read_split(self.dataset, "val") + read_split(self.dataset, "test")
        held_out = {_letters(tokens) for image in images for tokens in image.tokens}
        held_out |= {_letters(tokenize(text, writing)) for image in images for text in image.texts}
        kept = [tokens for tokens in captions if _letters(tokens) not in held_out]
        log.info(
            f"Dropped {len(captions) - len(kept):,} of the {len(captions):,} captions in {path.name}, "
            "because they are validation or test captions."
        )
        table = pa.table({"tokens": pa.array(kept, pa.list_(pa.string()))})
        write_parquet(job.folder / FILE, [table], FORMAT)


def _letters(tokens: list[str]) -> str:
    """Return a caption without spaces or punctuation, which is the same however it was split into words."""
    return "".join(tokens).translate(_NUMBER_SIGNS)


def add_extra_captions(plan: Plan, priors: PriorSettings) -> Path | None:
    if (path := priors.extra_captions) is None:
        return None
    digest = plan.content("priors.extra_captions", path)
    stage = ExtraCaptionsStage(digest=digest, path=path, dataset=add_dataset(plan))
    return plan.add(stage, "text", parts={"dataset": caption_digests(plan, "val", "test")})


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
            return captions + file.read()["tokens"].to_pylist()
