"""Scoring a run's test captions."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from topicap.data.stored import read_split
from topicap.inference.captions_file import read_captions
from topicap.io.errors import InputError
from topicap.io.records import write_record
from topicap.metrics.scoring import score_captions
from topicap.metrics.settings import JAVA_HEAP_MB
from topicap.metrics.tools import has_java, unavailable
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Input, Job, Stage
from topicap.pipeline.stages.captions import add_captions
from topicap.pipeline.stages.dataset import add_dataset, caption_digests
from topicap.pipeline.stages.features import image_digest
from topicap.settings.rows import Row

CORENLP = "corenlp"  # the folder of `work/` that holds what SPICE needs


class ScoresStage(Stage):
    """The tools at hand are among its settings, so that installing Java or CoreNLP scores again."""

    rule, version, files = "scores", 1, ("scores.json",)
    cost = "scoring"
    shows_settings = False
    evaluates = "captions"

    metrics: list[str]
    left_out: list[str]
    java: bool
    captions: Input[Path]
    dataset: Input[Path]

    @property
    def memory_mb(self) -> int:
        """The largest heap that its Java may take, and room for Java itself and for Python."""
        return 1024 + max((JAVA_HEAP_MB.get(m, 0) for m in self.metrics if m not in self.left_out), default=0)

    def run(self, job: Job) -> None:
        captions = read_captions(self.captions)
        texts = {image.id: image.texts for image in read_split(self.dataset, "test")}
        references = [texts[image] for image in captions]
        scores = score_captions(list(captions.values()), references, self.metrics, job.work_dir / CORENLP)
        if scores.failed:  # the failure may pass, and a finished run would keep its cell empty for good
            raise InputError(
                f"{'; '.join(scores.notes)}. "
                f"Run again, or take {' and '.join(scores.failed)} out of evaluation.metrics."
            )
        write_record(
            job.folder,
            "scores",
            values=scores.values,
            cider_per_image=scores.cider_per_image,
            notes=scores.notes,
        )


class Tools(NamedTuple):
    java: bool
    left_out: dict[str, str]  # the wanted metrics that this machine cannot compute, with the reasons


@cache
def tools_of(plan: Plan) -> Tools:
    return Tools(has_java(), unavailable(plan.settings.evaluation.metrics, plan.settings.work_dir / CORENLP))


def add_scores(plan: Plan, row: Row, seed: int) -> Path:
    captions, tools = add_captions(plan, row, seed), tools_of(plan)
    stage = ScoresStage(
        metrics=sorted(plan.settings.evaluation.metrics),
        left_out=sorted(tools.left_out),
        java=tools.java,
        captions=captions,
        dataset=add_dataset(plan),
    )
    read = [image_digest(plan, row.recipe.features, "test"), *caption_digests(plan, "test")]
    return plan.add(stage, plan.runs[captions].name, parts={"dataset": read})
