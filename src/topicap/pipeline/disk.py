"""About how much disk an artefact will take. The estimates err low, as they can stop a run."""

from collections.abc import Sequence
from pathlib import Path

from topicap.data.coco_download import ARCHIVES, local_archive
from topicap.io.digests import recall, walk
from topicap.pipeline.artefact import SETTINGS, STORES, Artefact

GB = 10**9
ENVIRONMENTS = {"cpu": 2 * GB, "cuda": 6 * GB}
NARROW = ("resnet18", "resnet34", "vgg")  # of torchvision's; the others give 2,048 numbers a region
NARROWEST_ON_THE_HUB = 384


def download_bytes(root: Path, parts: Sequence[str]) -> int:
    """All that is unpacked, and the largest archive, which is deleted once it has been."""
    archives = [ARCHIVES[part] for part in parts]
    to_fetch = [archive.gigabytes for archive in archives if not local_archive(root, archive).exists()]
    return int(GB * (sum(archive.gigabytes for archive in archives) + max(to_fetch, default=0)))


def work_bytes(artefact: Artefact, work_dir: Path, images: int) -> int:
    settings = artefact.settings
    if artefact.stage == "detector_env":
        return ENVIRONMENTS[settings["build"]]
    if artefact.stage == "captioner":
        model = artefact.inputs.get("start", artefact).settings["model"]
        return 4 * 12 * model.width**2  # the least of the decoders, without its vocabulary
    if artefact.stage in ("features", "joined_regions", "imported"):
        return max(0, 2 * images * _numbers_an_image(artefact) - _stored(work_dir, settings["identity"]))
    return 0


def _numbers_an_image(store: Artefact) -> int:
    if store.stage == "imported":
        return 10 * 2048
    features = store.settings["features"]
    if store.stage == "joined_regions":
        return features.min_regions * 2048
    width = 512 if features.network.startswith(NARROW) else 2048
    return features.grid**2 * (NARROWEST_ON_THE_HUB if features.source == "huggingface" else width)


def _stored(work_dir: Path, identity: str) -> int:
    """What the same extractor has stored already, which a new store takes over by links."""
    frozen = (path for stage in STORES for path in work_dir.glob(f"{stage}/*/{SETTINGS}"))
    alike = (path.parent for path in frozen if recall(path).get("settings", {}).get("identity") == identity)
    return sum({Path(file).name: size for folder in alike for file, size, _ in walk(folder)}.values())
