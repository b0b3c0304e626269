"""What `work/` holds: each run's state and size, and whether the config has any use for it."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from topicap.io.digests import recall, walk
from topicap.io.errors import InputError
from topicap.io.files import read_csv
from topicap.pipeline.cache import FINISHED, LOCK, SETTINGS, has_whole_files, stored_inputs
from topicap.pipeline.plan import Plan
from topicap.pipeline.results import PAPER_RESULTS, add_result
from topicap.pipeline.stage import CURVE, Stage
from topicap.pipeline.stages.dataset import DatasetStage, data_of
from topicap.pipeline.stages.scores import add_scores

USED, UNUSED, OTHER = "this config", "unused", "another dataset"


@dataclass(frozen=True)
class Entry:
    folder: Path
    name: str  # in the present config, if that uses the run
    state: str
    size: int
    belongs: str


def state_of(folder: Path) -> str:
    if (folder / FINISHED).exists():
        return "finished" if has_whole_files(Stage.by_rule()[folder.parent.name], folder) else "damaged"
    if not (folder / LOCK).exists() and not any(path.name != SETTINGS for path in folder.glob("*")):
        return "not started"
    try:
        with FileLock(folder / LOCK, timeout=0):
            state = "stopped"
    except Timeout:
        state = "running"
    epochs = read_csv(folder / CURVE) if (folder / CURVE).exists() else []
    return f"{state}, {epochs[-1]['epoch']} epochs done" if epochs else state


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

    foreign = {kept for folder in filter(is_foreign, folders) for kept in (folder, *inputs[folder].values())}
    return [
        Entry(
            folder,
            plan.runs[folder].name if folder in plan.runs else "",
            state_of(folder),
            sum(size for _, size, _ in walk(folder)),
            USED if folder in plan.runs else OTHER if folder in foreign else UNUSED,
        )
        for folder in folders
    ]


def _add_every_target(plan: Plan) -> None:
    """A run that any target could ask for counts as used, even if `rows` now leaves its row out."""
    for name in (*plan.settings.rows, *plan.rows):
        for seed in plan.settings.seeds:
            add_scores(plan, plan.row(name), seed)
    for name in PAPER_RESULTS:
        with suppress(InputError):  # a result that this config cannot make needs nothing
            add_result(plan, name)
