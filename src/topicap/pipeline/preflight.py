"""Checking, before the first job, that this machine has everything that the jobs will need."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from topicap.data.coco_download import DEFAULT_PATH
from topicap.io.errors import InputError
from topicap.pipeline.cache import Run
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import TorchStage
from topicap.pipeline.stages.dataset import data_of
from topicap.runtime.nvidia import unusable_gpu

FULL_COCO_IMAGES = 80_000  # COCO's smallest usual training split, train2014, has 82,783 images


def require_all(errors: Sequence[str]) -> None:
    """Raise one error that lists all of these problems, if there are any."""
    if errors:
        raise InputError("The run cannot start:\n" + "\n".join(f"  - {message}" for message in errors))


def machine_errors(plan: Plan, runs: Sequence[Run], on_cluster: bool = False) -> Iterator[str]:
    """Yield a message for each thing that this machine lacks to make these runs.

    The machine that submits jobs to a cluster needs no GPU. Each of those jobs checks its own node.
    """
    is_wanted = plan.settings.compute.preflight
    is_gpu_required = needs_gpu(plan)
    if is_wanted:
        yield from dict.fromkeys(
            message for run in runs for message in run.stage.preflight_errors(run.folder)
        )
    if not on_cluster and (is_wanted or is_gpu_required):
        yield from gpu_errors(runs, is_gpu_required)
    yield from _disk_errors(plan, runs if is_wanted else [])


def needs_gpu(plan: Plan) -> bool:
    """Return whether the config trains on COCO, for which `compute.device: auto` must not mean the CPU.

    This depends on the data and not on a config key, because every other config inherits COCO's keys.
    """
    if plan.settings.compute.device not in ("auto", "cuda"):
        return False
    data = data_of(plan)
    is_full_coco = data.name == "coco" and data.counts.get("train", 0) >= FULL_COCO_IMAGES
    return is_full_coco or plan.settings.dataset.path == DEFAULT_PATH


def gpu_errors(runs: Sequence[Run], is_required: bool = False) -> Iterator[str]:
    """Yield a message if one of the runs uses torch, and torch cannot use this machine's GPU."""
    for device in {run.stage.compute.device for run in runs if isinstance(run.stage, TorchStage)}:
        if message := unusable_gpu(device, is_required):
            yield message


def _disk_errors(plan: Plan, runs: Sequence[Run]) -> Iterator[str]:
    """Yield a message for each folder that is read-only, and for each disk that has too little room."""
    work_dir = plan.settings.work_dir
    images = sum(data_of(plan).counts.values())
    wanted = Counter({work_dir: 0})
    for run in runs:
        wanted.update(run.stage.disk_bytes(work_dir, images))
    by_disk: dict[int, list[Path]] = {}
    for folder in wanted:
        if not os.access(_nearest_existing(folder), os.W_OK):
            yield f"{folder} cannot be written to."
        by_disk.setdefault(_nearest_existing(folder).stat().st_dev, []).append(folder)
    for folders in by_disk.values():
        size = sum(wanted[folder] for folder in folders)
        free = shutil.disk_usage(_nearest_existing(folders[0])).free
        if size > free:
            yield (
                f"{' and '.join(map(str, folders))} will take about {size / 1e9:,.1f} GB, "
                f"and {free / 1e9:,.1f} GB are free. Make room, or link a folder to another disk."
            )


def _nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path.resolve(), *path.resolve().parents) if folder.exists())
