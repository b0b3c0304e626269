"""The `vocabulary` stage: building the word-level vocabulary from the training captions."""

import logging
from functools import cache
from pathlib import Path

from topicap.data.stored import read_split
from topicap.io.errors import InputError
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Input, Job, Stage
from topicap.pipeline.stages.dataset import add_dataset, data_of
from topicap.text.tokenizers import FILE, Vocabulary

log = logging.getLogger(__name__)


class VocabularyStage(Stage):
    rule, version, files = "vocabulary", 1, (FILE,)

    min_count: int
    dataset: Input[Path]

    def run(self, job: Job) -> None:
        captions = (tokens for image in read_split(self.dataset, "train") for tokens in image.tokens)
        vocabulary = Vocabulary.count(captions, self.min_count)
        if not vocabulary.words:
            raise InputError(
                f"No word occurs {self.min_count} times in the training captions. Lower text.min_count."
            )
        log.info(
            f"{len(vocabulary.words):,} words occur {self.min_count} times or more in the training captions."
        )
        vocabulary.save(job.folder)


@cache
def add_vocabulary(plan: Plan) -> Path:
    """Add the vocabulary's run to the plan, and return its folder."""
    stage = VocabularyStage(min_count=plan.settings.text.min_count, dataset=add_dataset(plan))
    data = data_of(plan)
    return plan.add(stage, data.name, parts={"dataset": data.captions["train"]})
