"""`results/diagnostics/`: looks inside the config's rows, on training or validation images.

They are results, and no stage reads a result, so none of their figures can reach a table of test scores.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from topicap.pipeline.plan import Plan
from topicap.pipeline.results.result import Writer
from topicap.pipeline.results.rows import share_notes
from topicap.pipeline.stages.captioner import CaptionerStage, add_captioner
from topicap.pipeline.stages.dataset import add_dataset
from topicap.pipeline.stages.image_topics import add_image_topics
from topicap.report.diagnostics import Subject, write_auto_encoders, write_topic_agreement, write_topic_leak
from topicap.settings.faults import refuse
from topicap.settings.rows import Row


def _diagnostic(
    plan: Plan,
    write: Callable[..., None],
    wanted: str,
    prior: Callable[[Plan, Row, CaptionerStage], Path | None],
) -> Writer:
    """Of each row that has such a prior, with each seed."""
    subjects = []
    for row in map(plan.row, plan.settings.rows):
        for seed in plan.settings.seeds:
            stage = plan.stage(run := add_captioner(plan, row, seed), CaptionerStage)
            if folder := prior(plan, row, stage):
                threshold = row.guidance.classifier.label_threshold
                # An auto-encoder learns from all the captions, unless it is restricted to the row's share.
                saw_everything = folder == stage.inputs.get("sae") and not row.priors.from_subset
                notes = [] if saw_everything else share_notes(row)
                subjects.append(
                    Subject(row.name, seed, run, stage.features, folder, threshold, row.training, notes)
                )
    if not subjects:
        refuse([f"rows: this diagnostic is for cross-entropy rows with {wanted}, and there is none"])
    return partial(
        write, dataset=add_dataset(plan), subjects=subjects, train_words=plan.settings.text.train_words
    )


def _guiding_topics(plan: Plan, row: Row, stage: CaptionerStage) -> Path | None:
    return add_image_topics(plan, row.guidance) if "classifier" in stage.inputs else None


RESULTS: dict[str, Callable[[Plan], Writer]] = {
    "diagnostics/topic_leak.csv": lambda plan: _diagnostic(
        plan, write_topic_leak, "the guided decoder", _guiding_topics
    ),
    "diagnostics/topic_agreement.csv": lambda plan: _diagnostic(
        plan, write_topic_agreement, "CLTA", lambda _, __, stage: stage.inputs.get("topics")
    ),
    "diagnostics/auto_encoders.csv": lambda plan: _diagnostic(
        plan, write_auto_encoders, "an auto-encoder", lambda _, __, stage: stage.inputs.get("sae")
    ),
}
