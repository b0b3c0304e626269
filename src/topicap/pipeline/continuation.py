"""Letting a training run go on from a shorter one that had the same settings for as long as it ran."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from topicap.io.digests import recall
from topicap.io.errors import InputError
from topicap.io.files import link_or_copy
from topicap.io.integrity import is_whole
from topicap.pipeline import cache
from topicap.pipeline.stage import CHECKPOINT, LAST_STATE, MODEL, TrainingStage
from topicap.training.curve import CURVE, TENSORBOARD, read_curve

log = logging.getLogger(__name__)


class _Shorter(NamedTuple):
    epochs: int  # that it has finished
    checkpoint: Path


def take_over_shorter_run(stage: TrainingStage, folder: Path) -> None:
    """Give an empty folder the files of the longest such run, which stays as it is."""
    if (folder / CHECKPOINT).exists():
        return
    found: list[_Shorter] = []
    origin = _origin(folder)
    for other in folder.parent.iterdir():
        if other != folder and _origin(other) == origin:
            with suppress(InputError, ValidationError):  # its settings may name a class that is gone
                found += filter(None, [_as_start_of(stage, other)])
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
    log.info(f"Going on from {shorter}, whose {epochs} epochs had the same settings.")


def _origin(folder: Path) -> tuple[object, dict[str, object]]:
    """The stage's version, and what its hash holds of its inputs."""
    stored = recall(folder / cache.SETTINGS)
    inputs = {key: cache.hash_of(Path(path)) for key, path in stored.get("inputs", {}).items()}
    return stored.get("version"), inputs | stored.get("parts", {})


def _as_start_of(stage: TrainingStage, other: Path) -> _Shorter | None:
    """A finished run's checkpoint is from before its last validation, a stopped run's within an epoch."""
    finished = cache.has_whole_files(type(stage), other)
    checkpoint, curve = other / (LAST_STATE if finished else CHECKPOINT), read_curve(other)
    if not (curve and all(map(is_whole, [checkpoint, *(other / name for name in MODEL)]))):
        return None
    done = int(curve[-1]["epoch"])
    begun, passed = (done, curve[:-1]) if finished else (done + 1, curve)
    if begun > stage.epochs or stage.has_stopped(passed) or (not finished and cache.is_running(other)):
        return None
    same = cache.read_stage(type(stage), other).up_to(begun) == stage.up_to(begun)
    return _Shorter(done, checkpoint) if same else None
