"""COCO and Karpathy's split as a download: what the default folder lacks, and how it is put there.

Runs are named by their data's digests, which nobody knows before the download. So they are planned under
fixed names, and the folder records which digests those names turned out to stand for.
"""

import shutil
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from topicap.data.dataset import SPLITS
from topicap.data.fingerprint import Fingerprint
from topicap.data.names import is_image
from topicap.data.settings import DatasetSettings, Mirror
from topicap.data.split_lists import has_split_lists
from topicap.io.digests import recall
from topicap.io.download import fetch, unpack
from topicap.io.errors import InputError
from topicap.io.files import write_json
from topicap.io.folders import walk

DEFAULT_PATH = Path("data/coco")
RECORD = ".topicap-download.json"
SCRATCH = ".downloads"
IMAGES = {"train": 113_287, "val": 5_000, "test": 5_000}
CAPTIONS = 616_767


@dataclass(frozen=True)
class Archive:
    url: str
    gigabytes: float
    members: str  # a pattern for the names of the files that are taken from it
    folder: str  # where they go

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def address(self, mirror: Mirror | None) -> str:
        """A mirror is a folder that has every archive, or the whole address of each archive that it names."""
        if isinstance(mirror, str):
            return f"{mirror.rstrip('/')}/{self.name}"
        return (mirror or {}).get(self.name, self.url)


_COCO, _JPEGS = "http://images.cocodataset.org", r"COCO_[a-z]+2014_\d{12}\.jpg"
ARCHIVES = {
    "split": Archive(
        "http://cs.stanford.edu/people/karpathy/deepimagesent/caption_datasets.zip",
        0.2,
        r"dataset_coco\.json",
        "annotations",
    ),
    "annotations": Archive(
        f"{_COCO}/annotations/annotations_trainval2014.zip",
        0.3,
        r"captions_(train|val)2014\.json",
        "annotations",
    ),
    "val2014": Archive(f"{_COCO}/zips/val2014.zip", 6.7, _JPEGS, "val2014"),
    "train2014": Archive(f"{_COCO}/zips/train2014.zip", 13.6, _JPEGS, "train2014"),
}


def lacking(settings: DatasetSettings) -> list[str]:
    """The archives to fetch. Only the default path is downloaded to, and only if it holds nothing else."""
    if not settings.download or settings.path != DEFAULT_PATH:
        return []
    listing = list(walk(DEFAULT_PATH, depth=2))
    names = {name for _, files in listing for name in files}
    halves = {folder.name for folder, files in listing if files} & {"train2014", "val2014"}
    has_images = any(map(is_image, names))
    if has_images and not (
        halves or "captions_train2017.json" in names or "captions_train2014.json" in names
    ):
        return []
    captions = [{f"captions_train{year}.json", f"captions_val{year}.json"} for year in (2014, 2017)]
    has = {
        "split": bool(settings.splits) or "dataset_coco.json" in names or has_split_lists(DEFAULT_PATH),
        "annotations": any(pair <= names for pair in captions),
        **{half: half in halves or (has_images and not halves) for half in ("val2014", "train2014")},
    }
    if "dataset_coco.json" in names and has["val2014"] and has["train2014"]:
        return []  # his file holds the captions too
    return [part for part in ARCHIVES if not has[part]]


def local_archive(root: Path, archive: Archive) -> Path:
    """The user's own copy in the dataset's folder, or else where ours goes."""
    return root / archive.name if (root / archive.name).is_file() else root / SCRATCH / archive.name


def install(root: Path, archive: Archive, mirror: Mirror | None) -> None:
    """Files appear whole, a new folder all at once, and none replaces one that is there."""
    source, staging, target = local_archive(root, archive), root / SCRATCH / "unpacked", root / archive.folder
    fetch(archive.address(mirror), source)
    shutil.rmtree(staging, ignore_errors=True)
    files = unpack(source, archive.members, staging)
    if target.exists() and any(target.iterdir()):
        for file in files:
            if not (target / file.name).exists():
                shutil.move(file, target / file.name)
        shutil.rmtree(staging)
    else:
        staging.replace(target.resolve())
    (root / SCRATCH / archive.name).unlink(missing_ok=True)


def promised() -> Fingerprint:
    """What runs are planned with before the download."""
    by_split = {
        kind: {split: f"coco {split} {kind}" for split in SPLITS} for kind in ("images", "captions", "ids")
    }
    fixed: dict[str, Any] = {"pictures": "coco pictures", "files": "coco files", **by_split}
    return Fingerprint(name="coco", split_name="karpathy", missing=[], counts=dict(IMAGES), **fixed)


def _digests(found: Fingerprint) -> list[str]:
    by_split = (found.images, found.captions, found.ids)
    return [found.pictures, found.files, *(digests[split] for digests in by_split for split in SPLITS)]


def vouch_for(root: Path, found: Fingerprint, captions: int) -> None:
    """Check that the folder now holds what was promised, and record its digests."""
    facts = ("name", "split_name", "counts", "missing")
    if captions != CAPTIONS or any(getattr(found, fact) != getattr(promised(), fact) for fact in facts):
        raise InputError(
            f"{root} is still not the whole of COCO with Karpathy's split: it has "
            f"{' / '.join(f'{count:,}' for count in found.counts.values())} images, {len(found.missing):,} "
            f"of them missing, and {captions:,} captions. `topicap inspect {root}` shows more. "
            "Run the command again to use it as it is."
        )
    write_json(
        root / RECORD, {"format": 1, "names": dict(zip(_digests(found), _digests(promised()), strict=True))}
    )


def under_promised_names(root: Path, found: Fingerprint) -> Fingerprint:
    """Each part that is still as it was downloaded keeps the name that its runs were planned with."""
    names = recall(root / RECORD).get("names", {})

    def renamed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: renamed(inner) for key, inner in value.items()}
        return names.get(value, value) if isinstance(value, str) else value

    return replace(found, **renamed(asdict(found)))
