"""The check before the first job: is everything there that the jobs to come will need?"""

import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from pkgutil import resolve_name

from topicap.data.coco_download import ARCHIVES, DEFAULT_PATH, local_archive
from topicap.data.settings import Mirror
from topicap.features.detector import environment
from topicap.features.settings import DETECTORS, DETECTRON2
from topicap.io.download import unreachable
from topicap.io.errors import InputError
from topicap.pipeline import disk
from topicap.pipeline.artefact import Artefact
from topicap.pipeline.data_plan import DataPlan

WEIGHT_CHECKS = {  # imported on demand, as each library takes seconds to load
    "torchvision": "topicap.features.from_torchvision:unobtainable",
    "huggingface": "topicap.features.from_huggingface:unobtainable",
}


def require_all(faults: Sequence[str]) -> None:
    if faults:
        raise InputError("The run cannot start:\n" + "\n".join(f"  - {fault}" for fault in faults))


def machine_faults(plan: DataPlan, artefacts: Sequence[Artefact]) -> Iterator[str]:
    """What this machine lacks in order to build these artefacts."""
    for artefact in artefacts:
        if artefact.stage == "download":
            yield from _archives(artefact.settings["parts"], plan.settings.dataset.mirror)
        elif artefact.stage == "backbone":
            yield from _weights(artefact, plan.settings.work_dir / artefact.folder)
        elif artefact.stage == "detector_env" and not environment.conda():
            yield environment.NO_CONDA
    for python in {artefact.context["python"] for artefact in artefacts if "python" in artefact.context}:
        if cause := environment.unusable(Path(python)):
            yield f"compute.detector_env: {python} cannot run detectron2 ({cause}). Name another, or auto."
    yield from _space(plan, artefacts)


def _archives(parts: Sequence[str], mirror: Mirror | None) -> Iterator[str]:
    for archive in map(ARCHIVES.__getitem__, parts):
        url = archive.address(mirror)
        if not local_archive(DEFAULT_PATH, archive).exists() and (cause := unreachable(url)):
            yield (
                f"{url} cannot be downloaded ({cause}). Put {archive.name} into {DEFAULT_PATH}, "
                "or name a server that has it in dataset.mirror."
            )


def _weights(backbone: Artefact, folder: Path) -> Iterator[str]:
    source, _, name = backbone.settings["backbone"].partition(":")
    weights = backbone.settings["weights"]
    if source != DETECTRON2:
        if weights == "pretrained" or (source, weights) == ("huggingface", "untrained"):
            yield from filter(None, [resolve_name(WEIGHT_CHECKS[source])(name)])
    elif weights == "pretrained":
        url = DETECTORS[name].url
        if not (folder / DETECTORS[name].file).exists() and (cause := unreachable(url)):
            yield f"{url} cannot be downloaded ({cause}). Fetch it elsewhere, and name the file in `weights`."


def _space(plan: DataPlan, artefacts: Sequence[Artefact]) -> Iterator[str]:
    work_dir, images = plan.settings.work_dir, sum(plan.data.counts.values())
    wanted = {work_dir: sum(disk.work_bytes(artefact, work_dir, images) for artefact in artefacts)}
    for download in (artefact for artefact in artefacts if artefact.stage == "download"):
        wanted[DEFAULT_PATH] = disk.download_bytes(DEFAULT_PATH, download.settings["parts"])
    needs: Counter[int] = Counter()
    places: dict[int, list[Path]] = {}
    for folder, size in wanted.items():
        if not os.access(_existing(folder), os.W_OK):
            yield f"{folder} cannot be written to."
        needs[device := _existing(folder).stat().st_dev] += size
        places.setdefault(device, []).append(folder)
    for device, folders in places.items():
        if needs[device] > (free := shutil.disk_usage(_existing(folders[0])).free):
            yield (
                f"{' and '.join(map(str, folders))} will take about {needs[device] / disk.GB:,.1f} GB, "
                f"and {free / disk.GB:,.1f} GB are free. Make room, or link a folder to another disk."
            )


def _existing(path: Path) -> Path:
    return next(folder for folder in (path.resolve(), *path.resolve().parents) if folder.exists())
