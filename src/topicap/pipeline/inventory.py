"""What `work/` holds: each run's state and size, and whether the config has any use for it."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from topicap.io.digests import recall, walk
from topicap.io.errors import InputError
from topicap.pipeline.cache import (
    FINISHED,
    LOCK,
    SETTINGS,
    divergence,
    has_whole_files,
    is_running,
    stored_inputs,
)
from topicap.pipeline.differences import differences
from topicap.pipeline.plan import Plan, Undecided
from topicap.pipeline.results import PAPER_RESULTS, add_result
from topicap.pipeline.stage import Stage
from topicap.pipeline.stages.dataset import DatasetStage, data_of
from topicap.pipeline.stages.scores import add_scores
from topicap.pipeline.stages.sweep import add_sweep
from topicap.training.curve import read_curve

USED, UNUSED, OTHER = "this config", "unused", "another dataset"


@dataclass(frozen=True)
class Entry:
    folder: Path
    name: str  # in the present config, if that uses the run
    state: str
    size: int
    belongs: str
    score: str  # the best so far on validation, after its name
    differs: dict[str, str]


def state_of(folder: Path) -> str:
    if (folder / FINISHED).exists():
        return "finished" if has_whole_files(Stage.by_rule()[folder.parent.name], folder) else "damaged"
    if not (folder / LOCK).exists() and not any(path.name != SETTINGS for path in folder.glob("*")):
        return "not started"
    state = "running" if is_running(folder) else "diverged" if divergence(folder) else "stopped"
    epochs = read_curve(folder)
    return f"{state}, {epochs[-1]['epoch']:.0f} epochs done" if epochs else state


def inventory(plan: Plan) -> list[Entry]:
    work_dir = plan.settings.work_dir
    folders = [
        path.parent for rule in Stage.by_rule() for path in sorted(work_dir.glob(f"{rule}/*/{SETTINGS}"))
    ]
    inputs = {folder: stored_inputs(folder) for folder in folders}
    _add_every_target(plan)

    def is_foreign(folder: Path) -> bool:
        """With other pictures it counts as another dataset's, which errs towards keeping it."""
        dataset = folder if folder.parent.name == DatasetStage.rule else inputs[folder].get("dataset")
        pictures = dataset and recall(dataset / SETTINGS).get("settings", {}).get("pictures")
        return pictures != data_of(plan).pictures

    differs = differences(folders)
    foreign = {kept for folder in filter(is_foreign, folders) for kept in (folder, *inputs[folder].values())}
    return [
        Entry(
            folder,
            plan.runs[folder].name if folder in plan.runs else "",
            state_of(folder),
            sum(size for _, size, _ in walk(folder)),
            USED if folder in plan.runs else OTHER if folder in foreign else UNUSED,
            _score(folder),
            differs[folder],
        )
        for folder in folders
    ]


def _score(folder: Path) -> str:
    criterion = getattr(Stage.by_rule()[folder.parent.name], "criterion", "")
    if not (scores := [row[criterion] for row in read_curve(folder) if criterion in row]):
        return ""
    return (
        f"loss {min(scores):.4g}"
        if criterion == "val_loss"
        else f"{criterion.removeprefix('val_')} {max(scores):.2f}"
    )


def _add_every_target(plan: Plan) -> None:
    """A run that any target could ask for counts as used, even if `rows` now leaves its row out."""
    for name in (*plan.settings.rows, *plan.rows):
        for seed in plan.settings.seeds:
            with suppress(Undecided):
                add_scores(plan, plan.row(name), seed)
    for name in plan.settings.sweeps:
        with suppress(Undecided):
            add_sweep(plan, name)
    submitted = [
        f"submission/{path.name}" for path in (plan.settings.results_dir / "submission").glob("*.zip")
    ]
    for name in (*PAPER_RESULTS, *submitted):
        with suppress(InputError, Undecided):  # a result that this config cannot make needs nothing
            add_result(plan, name)
