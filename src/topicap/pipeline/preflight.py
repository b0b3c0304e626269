"""The check before the first job: is everything there that the jobs to come will need?"""

import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from topicap.io.errors import InputError
from topicap.pipeline.cache import Run
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import TorchStage
from topicap.pipeline.stages.dataset import data_of
from topicap.runtime.nvidia import unusable_gpu


def require_all(faults: Sequence[str]) -> None:
    if faults:
        raise InputError("The run cannot start:\n" + "\n".join(f"  - {fault}" for fault in faults))


def machine_faults(plan: Plan, runs: Sequence[Run]) -> Iterator[str]:
    """What this machine lacks in order to make these runs."""
    yield from dict.fromkeys(fault for run in runs for fault in run.stage.faults(run.folder))
    yield from gpu_faults(runs)
    yield from _space(plan, runs)


def gpu_faults(runs: Sequence[Run]) -> Iterator[str]:
    devices = {run.stage.compute.device for run in runs if isinstance(run.stage, TorchStage)}
    yield from filter(None, map(unusable_gpu, devices))


def _space(plan: Plan, runs: Sequence[Run]) -> Iterator[str]:
    work_dir, images = plan.settings.work_dir, sum(data_of(plan).counts.values())
    wanted = Counter({work_dir: 0})
    for run in runs:
        wanted.update(run.stage.disk_bytes(work_dir, images))
    by_disk: dict[int, list[Path]] = {}
    for folder in wanted:
        if not os.access(_existing(folder), os.W_OK):
            yield f"{folder} cannot be written to."
        by_disk.setdefault(_existing(folder).stat().st_dev, []).append(folder)
    for folders in by_disk.values():
        size, free = sum(wanted[f] for f in folders), shutil.disk_usage(_existing(folders[0])).free
        if size > free:
            yield (
                f"{' and '.join(map(str, folders))} will take about {size / 1e9:,.1f} GB, "
                f"and {free / 1e9:,.1f} GB are free. Make room, or link a folder to another disk."
            )


def _existing(path: Path) -> Path:
    return next(folder for folder in (path.resolve(), *path.resolve().parents) if folder.exists())
