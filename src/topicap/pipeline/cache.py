"""A run's folder in `work/`: its settings, whether it is finished, and what a new job can reuse."""

import logging
import shutil
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from filelock import FileLock, Timeout
from pydantic import ValidationError

from topicap.io.errors import InputError, some_of
from topicap.io.files import is_complete, link_or_copy, read_json_or_empty, read_stored_json, write_json
from topicap.pipeline.stage import CHECKPOINT, LAST_STATE, MODEL, Role, Stage, TrainingStage
from topicap.training.curve import CURVE, TENSORBOARD, read_curve

log = logging.getLogger(__name__)
S = TypeVar("S", bound=Stage)
FORMAT = 1
SETTINGS = "settings.json"
FINISHED = "finished.json"  # written last. Snakemake does not know of it, so it never deletes it
MARKER = "done"  # the only output that the rules declare
DIVERGED = "diverged.json"  # marks a sweep's trial whose loss became NaN or infinite
LOCK = ".lock"  # held by the job that is writing to the folder
DAMAGED, DIGESTS = "damaged", "digests"  # folders of `work/` that belong to no stage
LIBRARIES = ("topicap", "torch", "torchvision", "transformers", "pillow", "numpy", "gensim", "pycocoevalcap")


@dataclass(frozen=True)
class Run:
    """A stage with its settings and inputs, and the folder that holds its files."""

    stage: Stage
    name: str  # in the current config; the folder may have its name from an earlier config
    folder: Path
    parts: dict[str, Any]  # for an input that is read only in part, the digest that is hashed in its place
    after: tuple[Path, ...]  # runs that must come first and do not affect the result, such as a download

    @property
    def needs(self) -> dict[str, Path]:
        """Return the folders of all runs that must finish before this one starts."""
        return self.stage.inputs | {f"after{n}": folder for n, folder in enumerate(self.after)}

    def write_settings(self, is_trial: bool = False, needs_gpu: bool = False) -> None:
        """Write `settings.json`. A job reads only this file, so later edits to the config do not affect it.

        A trial is a run that only sweeps need. If it diverges, the sweeps continue without it.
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
            "needs_gpu": needs_gpu,
        }
        write_json(self.folder / SETTINGS, stored)


def hash_of(folder: Path) -> str:
    return folder.name.rpartition("-")[2]


def name_of(folder: Path) -> str:
    """Return the name of a run's folder without its hash."""
    return folder.name.rpartition("-")[0]


def run_name(folder: Path) -> str:
    """Return a run's path relative to `work/`, which is how stored files refer to it."""
    return f"{folder.parent.name}/{folder.name}"


def stored_inputs(folder: Path) -> dict[str, Path]:
    """Return the input folders that a run's `settings.json` names. They are stored relative to `work/`."""
    return {
        key: folder.parents[1] / path
        for key, path in read_json_or_empty(folder / SETTINGS).get("inputs", {}).items()
    }


def read_stage(cls: type[S], folder: Path) -> S:
    """Return the stage that a run's `settings.json` describes."""
    inputs: dict[str, Any] = {}
    for key, path in stored_inputs(folder).items():
        name, in_tuple, _ = key.partition(".")
        inputs[name] = (*inputs.get(name, ()), path) if in_tuple else path
    stored = read_stored_json(folder / SETTINGS, FORMAT) | {"inputs": inputs}
    cls = cast(type[S], cls.subclass_for(stored["settings"]))
    fields: dict[str, Any] = {}
    for role in Role:
        values = stored[role.value]
        fields |= {name: values[key] for name, key in cls.keys(role).items() if key in values}
    return cls.model_validate(fields)


def files_of(cls: type[Stage], folder: Path) -> list[Path]:
    """Return the run's files. A required pattern that matches nothing is returned as a missing file."""
    found = [list(folder.glob(pattern)) or [folder / pattern] for pattern in cls.files_in(folder)]
    found += [list(folder.glob(pattern)) for pattern in cls.optional_files]
    return sorted({path for paths in found for path in paths if path.name not in (SETTINGS, FINISHED)})


def damaged_files(cls: type[Stage], folder: Path) -> list[Path]:
    """Return the files that are missing or truncated, by their recorded sizes if the run has those."""
    if sizes := read_json_or_empty(folder / FINISHED).get("sizes"):
        return [folder / name for name, size in sizes.items() if not is_complete(folder / name, size)]
    return [path for path in files_of(cls, folder) if not is_complete(path)]


def has_whole_files(cls: type[Stage], folder: Path) -> bool:
    return bool(read_json_or_empty(folder / FINISHED)) and not damaged_files(cls, folder)


def build_id(folder: Path | None) -> str:
    """Return the random id that a run got when it finished, which is new after each retraining."""
    return read_json_or_empty(folder / FINISHED).get("id", "") if folder else ""


def is_running(folder: Path) -> bool:
    """Return whether a job holds the folder's lock."""
    try:
        with FileLock(folder / LOCK, timeout=0):
            return False
    except Timeout:
        return True


def divergence(folder: Path) -> str:
    """Return the error message of a trial that diverged, or an empty string for any other run."""
    return read_json_or_empty(folder / DIVERGED).get("message", "")


def is_finished(cls: type[Stage], folder: Path, inputs: dict[str, Path]) -> bool:
    """Return whether the run's files are intact, and the input that it evaluated has not been rebuilt."""
    record = read_json_or_empty(folder / FINISHED)
    is_whole_run = bool(record) and not damaged_files(cls, folder)
    return is_whole_run and record.get("evaluated", "") == build_id(inputs.get(cls.evaluates))


def clear_damage(stage: Stage, folder: Path) -> None:
    """Remove the files that a new job cannot resume from. A training run's are moved to `work/damaged/`."""
    for scratch in [*folder.glob(".*.partial"), *folder.glob("model/.*.partial"), *folder.glob(DIVERGED)]:
        scratch.unlink()
    damaged, was_finished = damaged_files(type(stage), folder), (folder / FINISHED).exists()
    if was_finished and damaged:
        log.warning(f"These files are missing or truncated, and will be made again: {some_of(damaged)}.")
    if not isinstance(stage, TrainingStage):
        for path in (*damaged, folder / FINISHED):
            path.unlink(missing_ok=True)
        return
    lost_best_epoch = (folder / CURVE).exists() and not all(is_complete(folder / name) for name in MODEL)
    left = [path for path in folder.iterdir() if path.name not in (SETTINGS, LOCK, MARKER)]
    if [path.name for path in left] == [TENSORBOARD]:  # it was stopped before its first checkpoint
        shutil.rmtree(left[0])
    elif left and (was_finished or lost_best_epoch or not is_complete(folder / CHECKPOINT)):
        aside = folder.parents[1] / DAMAGED / stage.rule / f"{folder.name}-{datetime.now():%Y%m%d-%H%M%S.%f}"
        aside.mkdir(parents=True)
        shutil.copy(folder / SETTINGS, aside)
        for path in left:
            shutil.move(path, aside)
        log.warning(
            f"Training cannot resume from the files in {folder}, so they were moved to {aside}. "
            "Training starts over."
        )


def finish(stage: Stage, folder: Path, seconds: float) -> None:
    """Mark the run as finished, by writing `finished.json` with the size of each of its files."""
    if damaged := damaged_files(type(stage), folder):
        raise InputError(f"The job ended, but {some_of(damaged)} is missing or truncated. Run it again.")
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


class _ShorterRun(NamedTuple):
    epochs: int  # the number that it has finished
    checkpoint: Path


def continue_shorter_run(stage: TrainingStage, folder: Path) -> None:
    """Start a new run from the checkpoint of a run that had the same settings but fewer epochs, if any.

    The files of the longest such run are linked or copied into `folder`. That run is not changed.
    """
    if (folder / CHECKPOINT).exists():
        return
    found: list[_ShorterRun] = []
    origin = _origin(folder)
    for other in folder.parent.iterdir():
        if other != folder and _origin(other) == origin:
            with suppress(InputError, ValidationError):  # Its settings may name a class that is gone.
                if candidate := _as_start_of(stage, other):
                    found.append(candidate)
    if not found:
        return
    epochs, checkpoint = max(found)
    shorter = checkpoint.parent
    for path in (shorter / "model").glob("[!.]*"):  # files are replaced and never changed, so links are safe
        link_or_copy(path, folder / "model" / path.name)
    shutil.copyfile(shorter / CURVE, folder / CURVE)
    if (shorter / TENSORBOARD).is_dir():
        shutil.copytree(shorter / TENSORBOARD, folder / TENSORBOARD, dirs_exist_ok=True)
    link_or_copy(checkpoint, folder / CHECKPOINT)
    log.info(f"Continuing from {shorter}, whose {epochs} epochs had the same settings.")


def _origin(folder: Path) -> tuple[object, dict[str, object]]:
    """Return the parts of a run's hash other than its settings: the stage's version and the inputs."""
    stored = read_json_or_empty(folder / SETTINGS)
    inputs = {key: hash_of(Path(path)) for key, path in stored.get("inputs", {}).items()}
    return stored.get("version"), inputs | stored.get("parts", {})


def _as_start_of(stage: TrainingStage, other: Path) -> _ShorterRun | None:
    """Return the other run's checkpoint if `stage` would have reached the same state, or else None."""
    finished = has_whole_files(type(stage), other)
    checkpoint, curve = other / (LAST_STATE if finished else CHECKPOINT), read_curve(other)
    if not (curve and all(map(is_complete, [checkpoint, *(other / name for name in MODEL)]))):
        return None
    done = int(curve[-1]["epoch"])
    # A finished run's checkpoint is from before its last validation, and a stopped run's is within an epoch.
    begun, passed = (done, curve[:-1]) if finished else (done + 1, curve)
    if begun > stage.epochs or stage.has_stopped(passed) or (not finished and is_running(other)):
        return None
    same = read_stage(type(stage), other).up_to(begun) == stage.up_to(begun)
    return _ShorterRun(done, checkpoint) if same else None
