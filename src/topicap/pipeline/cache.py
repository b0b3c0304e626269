"""A run's folder in `work/`: its settings, whether it is finished, and what is done when it is damaged."""

import logging
import shutil
import uuid
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar, cast

from filelock import FileLock, Timeout

from topicap.io.digests import recall
from topicap.io.errors import InputError, some_of
from topicap.io.files import read_stored_json, write_json
from topicap.io.integrity import is_whole
from topicap.pipeline.stage import CHECKPOINT, LAST_STATE, MODEL, Role, Stage, TrainingStage
from topicap.training.curve import CURVE, TENSORBOARD

log = logging.getLogger(__name__)
S = TypeVar("S", bound=Stage)
FORMAT = 1
SETTINGS = "settings.json"
FINISHED = "finished.json"  # written last. Snakemake does not know of it, so it never deletes it
MARKER = "done"  # the output that Snakemake knows of
DIVERGED = "diverged.json"  # of a trial that its sweep goes on without
LOCK = ".lock"  # held by the job that is filling the folder
DAMAGED, DIGESTS = "damaged", "digests"  # folders of `work/` that belong to no stage
LIBRARIES = ("topicap", "torch", "torchvision", "transformers", "pillow", "numpy", "gensim", "pycocoevalcap")


@dataclass(frozen=True)
class Run:
    stage: Stage
    name: str  # as the present config calls it; an earlier one may have named the folder
    folder: Path
    parts: dict[str, Any]  # for an input that is read only in part, the digest that is hashed in its place
    after: tuple[Path, ...]  # runs that must come first and do not affect the result, such as a download

    @property
    def needs(self) -> dict[str, Path]:
        return self.stage.inputs | {f"after{n}": folder for n, folder in enumerate(self.after)}

    def write_settings(self, is_trial: bool = False) -> None:
        """A job reads this file and never the config, so a later edit to the config cannot reach it.

        A trial is a run that only sweeps need. If it diverges, they go on without it.
        """
        stored = {
            "format": FORMAT,
            "stage": self.stage.rule,
            "version": self.stage.version,
            "settings": self.stage.dump(Role.SETTING),
            "inputs": {key: run_name(folder) for key, folder in self.needs.items()},
            "parts": self.parts,
            "context": self.stage.dump(Role.UNHASHED),
            "trial": is_trial,
        }
        write_json(self.folder / SETTINGS, stored)


def hash_of(folder: Path) -> str:
    return folder.name.rpartition("-")[2]


def run_name(folder: Path) -> str:
    """Return a run's path relative to `work/`, which is how stored files refer to it."""
    return f"{folder.parent.name}/{folder.name}"


def stored_inputs(folder: Path) -> dict[str, Path]:
    """They are stored relative to `work/`, which can therefore be moved."""
    return {
        key: folder.parents[1] / path for key, path in recall(folder / SETTINGS).get("inputs", {}).items()
    }


def read_stage(cls: type[S], folder: Path) -> S:
    inputs: dict[str, Any] = {}
    for key, path in stored_inputs(folder).items():
        name, in_tuple, _ = key.partition(".")
        inputs[name] = (*inputs.get(name, ()), path) if in_tuple else path
    stored = read_stored_json(folder / SETTINGS, FORMAT) | {"inputs": inputs}
    cls = cast(type[S], cls.subclass_for(stored["settings"]))
    fields = ((name, stored[role.value], key) for role in Role for name, key in cls.keys(role).items())
    return cls.model_validate({name: values[key] for name, values, key in fields if key in values})


def files_of(cls: type[Stage], folder: Path) -> list[Path]:
    """The stage's files in this folder. A pattern that matches nothing stands for a missing one."""
    found = [list(folder.glob(pattern)) or [folder / pattern] for pattern in cls.files_in(folder)]
    found += [list(folder.glob(pattern)) for pattern in cls.optional_files]
    return sorted({path for paths in found for path in paths if path.name not in (SETTINGS, FINISHED)})


def damaged_files(cls: type[Stage], folder: Path) -> list[Path]:
    """Return the files that are missing or truncated, by their recorded sizes if the run has those."""
    if sizes := recall(folder / FINISHED).get("sizes"):
        return [folder / name for name, size in sizes.items() if not is_whole(folder / name, size)]
    return [path for path in files_of(cls, folder) if not is_whole(path)]


def has_whole_files(cls: type[Stage], folder: Path) -> bool:
    return bool(recall(folder / FINISHED)) and not damaged_files(cls, folder)


def build_id(folder: Path | None) -> str:
    """It differs each time that a folder is filled, as training on a GPU does not repeat exactly."""
    return recall(folder / FINISHED).get("id", "") if folder else ""


def is_running(folder: Path) -> bool:
    try:
        with FileLock(folder / LOCK, timeout=0):
            return False
    except Timeout:
        return True


def divergence(folder: Path) -> str:
    """What happened to a trial that diverged. For any other run it is empty."""
    return recall(folder / DIVERGED).get("message", "")


def is_finished(cls: type[Stage], folder: Path, inputs: dict[str, Path]) -> bool:
    record = recall(folder / FINISHED)
    is_whole_run = bool(record) and not damaged_files(cls, folder)
    return is_whole_run and record.get("evaluated", "") == build_id(inputs.get(cls.evaluates))


def clear_damage(stage: Stage, folder: Path) -> None:
    """Before a job, leave in its folder only what it can go on from."""
    for scratch in [*folder.glob(".*.partial"), *folder.glob("model/.*.partial"), *folder.glob(DIVERGED)]:
        scratch.unlink()
    damaged, was_finished = damaged_files(type(stage), folder), (folder / FINISHED).exists()
    if was_finished and damaged:
        log.warning(f"Missing or cut, and so made again: {some_of(damaged)}.")
    if not isinstance(stage, TrainingStage):
        for path in (*damaged, folder / FINISHED):
            path.unlink(missing_ok=True)
        return
    lost_best_epoch = (folder / CURVE).exists() and not all(is_whole(folder / name) for name in MODEL)
    left = [path for path in folder.iterdir() if path.name not in (SETTINGS, LOCK, MARKER)]
    if [path.name for path in left] == [TENSORBOARD]:  # it was stopped before its first checkpoint
        shutil.rmtree(left[0])
    elif left and (was_finished or lost_best_epoch or not is_whole(folder / CHECKPOINT)):
        aside = folder.parents[1] / DAMAGED / stage.rule / f"{folder.name}-{datetime.now():%Y%m%d-%H%M%S.%f}"
        aside.mkdir(parents=True)
        shutil.copy(folder / SETTINGS, aside)
        for path in left:
            shutil.move(path, aside)
        log.warning(f"Training cannot go on from what is in {folder}, so that was moved to {aside}.")


def finish(stage: Stage, folder: Path, seconds: float) -> None:
    if damaged := damaged_files(type(stage), folder):
        raise InputError(f"The job ended, but {some_of(damaged)} is missing or cut. Run the command again.")
    record = {
        "format": FORMAT,
        "seconds": round(seconds, 1),
        "versions": {library: version(library) for library in LIBRARIES},
        "id": uuid.uuid4().hex,
        "evaluated": build_id(stage.inputs.get(stage.evaluates)),
        "sizes": {p.relative_to(folder).as_posix(): p.stat().st_size for p in files_of(type(stage), folder)},
    }
    write_json(folder / FINISHED, record)
    if (folder / CHECKPOINT).exists():
        (folder / CHECKPOINT).replace(folder / LAST_STATE)
