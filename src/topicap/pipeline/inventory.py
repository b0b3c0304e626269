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


def differences(folders: Sequence[Path]) -> dict[Path, dict[str, str]]:
    """Return, for each run, the settings in which it differs from most runs of the same stage and decoder."""
    groups: dict[tuple[str, str | None], dict[Path, dict[str, str]]] = defaultdict(dict)
    for folder in folders:
        settings = _settings_with_inputs(folder)
        groups[folder.parent.name, settings.get("model.decoder")][folder] = settings
    found = {}
    for runs in groups.values():
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for settings in runs.values():
            for key, value in settings.items():
                counts[key][value] += 1
        for folder, settings in runs.items():
            found[folder] = {k: value for k, value in settings.items() if not _is_usual(value, counts[k])}
    return found


def _is_usual(value: str, counts: Counter[str]) -> bool:
    """Return whether more runs have this value than any other."""
    return all(count < counts[value] for other, count in counts.items() if other != value)


def _settings_with_inputs(folder: Path) -> dict[str, str]:
    """Return a run's settings by dotted key, and those of its inputs under keys such as `topics:seed`."""
    if not STAGES[folder.parent.name].shows_settings:
        return {}
    settings = dict(_settings(folder, ""))
    for key, source in stored_inputs(folder).items():
        is_in_tuple = "." in key
        is_starting_model = source.parent.name == CaptionerStage.rule and "model.decoder" in settings
        if not is_in_tuple and not is_starting_model:
            settings |= dict(_settings(source, f"{key}:"))
    return settings


def _settings(folder: Path, prefix: str) -> Iterator[tuple[str, str]]:
    if STAGES[folder.parent.name].shows_settings:
        settings = read_json_or_empty(folder / SETTINGS).get("settings", {})
        if folder.parent.name == CaptionerStage.rule:  # A run on all images is shown as `subset=1`.
            settings["subset"] = (settings.get("subset") or {}).get("share", 1)
        yield from _flatten(settings, prefix)


def _flatten(settings: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if key in DIGEST_KEYS:
            continue
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, as_typed(value)
