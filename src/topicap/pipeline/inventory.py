"""What `work/` holds: each run's state and size, and whether the config has any use for it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from topicap.io.digests import recall, walk
from topicap.io.errors import InputError
from topicap.io.files import read_csv
from topicap.pipeline.artefact import FINISHED, LOCK, SETTINGS, STAGES, Artefact
from topicap.pipeline.catalogue import PAPER_RESULTS, describe
from topicap.pipeline.plan import Plan

USED, UNUSED, OTHER = "this config", "unused", "another dataset"


@dataclass(frozen=True)
class Run:
    folder: Path
    state: str
    size: int
    belongs: str


def state_of(folder: Path) -> str:
    if (folder / FINISHED).exists():
        return "finished"
    if not (folder / LOCK).exists() and not any(path.name != SETTINGS for path in folder.glob("*")):
        return "not started"
    try:
        with FileLock(folder / LOCK, timeout=0):
            state = "stopped"
    except Timeout:
        state = "running"
    curve = folder / "curve.csv"
    return f"{state}, {read_csv(curve)[-1]['epoch']} epochs done" if curve.exists() else state


def runs_of(plan: Plan) -> list[Run]:
    work_dir = plan.settings.work_dir
    folders = [frozen.parent for stage in STAGES for frozen in sorted(work_dir.glob(f"{stage}/*/{SETTINGS}"))]
    inputs = {f.relative_to(work_dir).as_posix(): recall(f / SETTINGS).get("inputs", {}) for f in folders}
    used = {artefact.folder for last in _wanted(plan) for artefact in last.lineage()}
    # With other pictures it counts as another dataset, which errs towards keeping.
    datasets = {
        name: recall(work_dir / name / SETTINGS).get("settings", {})
        for name in inputs
        if name.startswith("dataset/")
    }
    ours = {name for name, found in datasets.items() if found.get("pictures") == plan.data.pictures}
    foreign = {
        name
        for name, sources in inputs.items()
        if (name if name in datasets else sources.get("dataset")) not in ours
    }
    serve_others = {source for name in foreign for source in inputs[name].values()}

    def belongs(name: str) -> str:
        return USED if name in used else OTHER if name in foreign or name in serve_others else UNUSED

    return [
        Run(folder, state_of(folder), sum(size for _, size, _ in walk(folder)), belongs(name))
        for folder, name in zip(folders, inputs, strict=True)
    ]


def _wanted(plan: Plan) -> Iterable[Artefact]:
    """All that any target could ask for, so that choosing a few `rows` disowns no other."""
    for row in plan.rows.values():
        yield from (plan.scores(row, seed) for seed in plan.settings.seeds)
    for name in PAPER_RESULTS:
        with suppress(InputError):  # a result that this config cannot make needs nothing
            yield from describe(plan, name).artefacts
