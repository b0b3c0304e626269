"""What `work/` holds: each run's state, size and score, and deleting a run."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from topicap.io.digests import walk
from topicap.pipeline.cache import (
    FINISHED,
    LOCK,
    MARKER,
    SETTINGS,
    divergence,
    has_whole_files,
    hash_of,
    is_running,
)
from topicap.pipeline.differences import differences
from topicap.pipeline.stage import Stage
from topicap.pipeline.usage import Usage, Use
from topicap.training.curve import read_curve


@dataclass(frozen=True)
class Entry:
    folder: Path
    name: str  # in the config that ran last, if that uses the run
    state: str
    size: int
    use: Use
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


def inventory(usage: Usage) -> list[Entry]:
    folders = [
        path.parent
        for rule in Stage.by_rule()
        for path in sorted(usage.work_dir.glob(f"{rule}/*/{SETTINGS}"))
    ]
    uses, differs = usage.of_runs(folders), differences(folders)
    return [
        Entry(
            folder,
            usage.last_names.get(hash_of(folder), ""),
            state_of(folder),
            sum(size for _, size, _ in walk(folder)),
            uses[folder],
            _score(folder),
            differs[folder],
        )
        for folder in folders
    ]


def delete_run(folder: Path) -> bool:
    """Delete a run's folder unless a job is filling it, and return whether it was deleted."""
    try:
        with FileLock(folder / LOCK, timeout=0):
            for marker in (MARKER, FINISHED):  # first, so that a half-deleted run never counts as finished
                (folder / marker).unlink(missing_ok=True)
    except Timeout:
        return False
    shutil.rmtree(folder)
    return True


def _score(folder: Path) -> str:
    criterion = getattr(Stage.by_rule()[folder.parent.name], "criterion", "")
    if not (scores := [row[criterion] for row in read_curve(folder) if criterion in row]):
        return ""
    return (
        f"loss {min(scores):.4g}"
        if criterion == "val_loss"
        else f"{criterion.removeprefix('val_')} {max(scores):.2f}"
    )
