"""The `extra_captions` stage: reading captions without images, which the priors also learn from."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import regex

from topicap.data.names import is_image
from topicap.data.stored import read_language, read_split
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
from topicap.text.words import Language, is_segmented

log = logging.getLogger(__name__)
FORMAT = 1
FILE = "captions.parquet"
STRUCTURED_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".parquet", ".xlsx", ".token")
_NOT_A_LETTER_OR_DIGIT = regex.compile(r"[^\p{L}\p{M}\p{N}]|\p{Variation_Selector}")


class ExtraCaptionsStage(Stage):
    """Read `priors.extra_captions`, and drop each caption that is also in the validation or test split."""

    rule, version, files = "extra_captions", 3, (FILE,)
    in_report = False
    shows_settings = False

    digest: str
    path: Unhashed[Path]
    dataset: Input[Path]

    def run(self, job: Job) -> None:
        lines = self._read_lines(job)
        # The file is in the dataset's language, but may differ in having spaces between Chinese words.
        language = replace(read_language(self.dataset), segmented=is_segmented(lines))
        captions = [tokens for tokens in map(language.tokenize, lines) if tokens]
        if not captions:
            raise InputError(f"priors.extra_captions: {self.path} holds no words.")

        images = read_split(self.dataset, "val") + read_split(self.dataset, "test")
        held_out = {_letters(tokens, language) for image in images for tokens in image.tokens}
        held_out |= {_letters([text], language) for image in images for text in image.texts}
        kept = [tokens for tokens in captions if _letters(tokens, language) not in held_out]
        log.info(
            f"Dropped {len(captions) - len(kept):,} of the {len(captions):,} captions in {self.path.name}, "
            "because they are validation or test captions."
        )
        table = pa.table({"tokens": pa.array(kept, pa.list_(pa.string()))})
        write_parquet(job.folder / FILE, [table], FORMAT)

    def _read_lines(self, job: Job) -> list[str]:
        """Return the file's lines, after checking that it holds nothing but captions."""
        path = self.path
        if path.is_dir() or path.suffix.lower() in STRUCTURED_SUFFIXES:
            raise InputError(
                f"priors.extra_captions: {path} should be a plain text file with one caption a line."
            )
        if path_digest(path, job.work_dir / DIGESTS) != self.digest:
            raise InputError(f"{path} has changed since the workflow started. Run the command again.")
        lines = read_text(path).splitlines()
        for number, line in enumerate(lines, 1):
            first_word = re.split(r"[#\t,;| ]", line.strip(), maxsplit=1)[0].strip('"')
            if is_image(first_word):
                raise InputError(
                    f"priors.extra_captions: {path}, line {number} starts with the image name {first_word}. "
                    "Give a file with only a caption on each line."
                )
        return lines


def _letters(tokens: list[str], language: Language) -> str:
    """Return only a caption's letters and digits, which are the same however it was split into words."""
    return _NOT_A_LETTER_OR_DIGIT.sub("", language.lower("".join(tokens)))


def add_extra_captions(plan: Plan, priors: PriorSettings) -> Path | None:
    """Add the run that reads the extra captions and return its folder, or None if the config names none."""
    path = priors.extra_captions
    if path is None:
        return None
    digest = plan.content("priors.extra_captions", path)
    stage = ExtraCaptionsStage(digest=digest, path=path, dataset=add_dataset(plan))
    return plan.add(stage, "text", parts={"dataset": caption_digests(plan, "val", "test")})


class LearnsFromText(Stage):
    """The base of the stages that train on captions without their images: LDA and the auto-encoder."""

    subset: Subset | None = None
    dataset: Input[Path]
    extra_captions: Input[Path | None] = None

    def training_text(self) -> list[list[str]]:
        """Return the tokenized captions of the training split or its subset, followed by the extra ones."""
        images = subset(read_split(self.dataset, "train"), **dict(self.subset or {}))
        captions = [tokens for image in images for tokens in image.tokens]
        if not self.extra_captions:
            return captions
        with open_parquet(self.extra_captions / FILE, FORMAT) as file:
            return captions + file.read()["tokens"].to_pylist()
