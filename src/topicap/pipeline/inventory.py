"""Listing the runs in `work/`, each with its state, size, score and settings, and deleting a run."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from topicap.io.digests import file_stats
from topicap.io.files import read_json_or_empty
from topicap.pipeline.cache import (
    FINISHED,
    LOCK,
    MARKER,
    SETTINGS,
    divergence,
    has_whole_files,
    hash_of,
    is_running,
    stored_inputs,
)
from topicap.pipeline.registry import STAGES
from topicap.pipeline.stages.captioner import CaptionerStage
from topicap.pipeline.usage import Usage, Use
from topicap.report.sweeps import as_typed
from topicap.training.curve import best_epoch, read_curve

DIGEST_KEYS = ("identity", "code", "start_digest")  # settings that would tell a reader nothing


@dataclass(frozen=True)
class Entry:
    """One line of `topicap runs`."""

    folder: Path
    name: str  # in the config that ran last, if that uses the run
    state: str
    size: int
    use: Use
    score: str  # the best validation score so far, as in "cider 98.20"
    differs: dict[str, str]  # the settings that set it apart from similar runs


def state_of(folder: Path) -> str:
    """Return a run's state in words, such as "finished" or "stopped, 3 epochs done"."""
    if (folder / FINISHED).exists():
        return "finished" if has_whole_files(STAGES[folder.parent.name], folder) else "damaged"
    if not (folder / LOCK).exists() and not any(path.name != SETTINGS for path in folder.glob("*")):
        return "not started"
    if is_running(folder):
        state = "running"
    elif divergence(folder):
        state = "diverged"
    else:
        state = "stopped"
    epochs = read_curve(folder)
    return f"{state}, {epochs[-1]['epoch']:.0f} epochs done" if epochs else state


def inventory(usage: Usage) -> list[Entry]:
    """Return an entry for each run in the work folder, in the order of the stages."""
    folders = [path.parent for rule in STAGES for path in sorted(usage.work_dir.glob(f"{rule}/*/{SETTINGS}"))]
    uses, differs = usage.of_runs(folders), differences(folders)
    return [
        Entry(
            folder,
            usage.last_names.get(hash_of(folder), ""),
            state_of(folder),
            sum(size for _, size, _ in file_stats(folder)),
            uses[folder],
            _score(folder),
            differs[folder],
        )
        for folder in folders
    ]


def delete_run(folder: Path) -> bool:
    """Delete a run's folder unless a job is writing to it, and return whether it was deleted."""
    try:
        with FileLock(folder / LOCK, timeout=0):
            for marker in (MARKER, FINISHED):  # first, so that a half-deleted run never counts as finished
                (folder / marker).unlink(missing_ok=True)
    except Timeout:
        return False
    shutil.rmtree(folder)
    return True


def _score(folder: Path) -> str:
    criterion = getattr(STAGES[folder.parent.name], "criterion", "")
    curve = [epoch for epoch in read_curve(folder) if criterion in epoch]
    if not curve:
        return ""
    if criterion == "val_loss":
        return f"loss {min(epoch[criterion] for epoch in curve):.4g}"
    return f"{criterion.removeprefix('val_')} {best_epoch(curve, criterion)[criterion]:.2f}"
