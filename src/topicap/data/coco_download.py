"""Downloading COCO 2014 and Karpathy's split into the default dataset folder.

A run's hash includes digests of its data, but the workflow is planned before the data is downloaded. So the
runs are planned with fixed placeholders for the digests. After the download, a record says which real digest
each placeholder stands for, and later plans use it to arrive at the same hashes.
"""

import logging
import os
import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from topicap.data.dataset import SPLITS
from topicap.data.fingerprint import Fingerprint
from topicap.data.names import coco_id, is_image
from topicap.data.settings import DatasetSettings, Mirror
from topicap.data.splits import has_split_lists
from topicap.io.download import fetch, file_checksum, has_checksum, unpack, unreachable
from topicap.io.errors import InputError
from topicap.io.files import read_json_or_empty, write_json, write_text
from topicap.io.folders import walk
from topicap.io.text import parse_json, read_text

log = logging.getLogger(__name__)
DEFAULT_PATH = Path("data/coco")
RECORD = ".topicap-download.json"  # in the dataset's folder
RECORD_COPY = "coco-download.json"  # in the work folder
IMAGES = {"train": 113_287, "val": 5_000, "test": 5_000}
CAPTIONS = 616_767


@dataclass(frozen=True)
class Archive:
    """A zip file to download."""

    url: str
    checksum: str  # in the form that `has_checksum` takes, or empty if the copies in use differ
    gigabytes: float
    members: str  # a pattern for the names of the files that are extracted
    folder: str  # the subfolder of the dataset that they go to

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def address(self, mirror: Mirror | None) -> str:
        """Return the URL to download, given `dataset.mirror`: a folder's URL, or URLs by archive name."""
        if isinstance(mirror, str):
            return f"{mirror.rstrip('/')}/{self.name}"
        return (mirror or {}).get(self.name, self.url)


_COCO = "http://images.cocodataset.org"
_JPEGS = r"COCO_[a-z]+2014_\d{12}\.jpg"
ARCHIVES = {  # The small ones come first, so that their failure costs no long download.
    "annotations": Archive(
        f"{_COCO}/annotations/annotations_trainval2014.zip",
        "md5:0a379cfc70b0e71301e0f377548639bd",
        0.3,
        r"captions_(train|val)2014\.json",
        "annotations",
    ),
    "split": Archive(
        "http://cs.stanford.edu/people/karpathy/deepimagesent/caption_datasets.zip",
        "",  # `verify_download` checks the split itself.
        0.2,
        r"dataset_coco\.json",
        "annotations",
    ),
    "val2014": Archive(
        f"{_COCO}/zips/val2014.zip", "md5:a3d79f5ed8d289b7a7554ce06a5782b3", 6.7, _JPEGS, "val2014"
    ),
    "train2014": Archive(
        f"{_COCO}/zips/train2014.zip", "md5:0da8c0bd3d6becc4dcb32757491aca88", 13.6, _JPEGS, "train2014"
    ),
}
# The second source of Karpathy's split: Anderson's lists of its validation and test images.
SPLIT_LISTS_URL = (
    "https://raw.githubusercontent.com/peteanderson80/bottom-up-attention/"
    "514e561b7179be38f7f93ada102cdf98a5e32c72/data/genome/coco_splits"
)
SPLIT_LIST_CHECKSUMS = {
    "val": "sha256:4c22366c8366e0372389968778e859124de9430bea992ace65e6131c639888eb",
    "test": "sha256:7ead9f8660c2b7aceee4fdd27e3631aebe6c3bb80c8da911427e15a6821421fa",
}


def lacking(settings: DatasetSettings) -> list[str]:
    """Return the keys of the archives that the dataset's folder lacks.

    Only the default path is downloaded to, and only if it does not hold some other dataset.
    """
    if not settings.download or settings.path != DEFAULT_PATH:
        return []
    listing = list(walk(DEFAULT_PATH, depth=2))
    names = {name for _, files in listing for name in files}
    image_folders = {folder.name for folder, files in listing if files} & {"train2014", "val2014"}
    has_images_elsewhere = not image_folders and any(map(is_image, names))
    if has_images_elsewhere and names.isdisjoint({"captions_train2014.json", "captions_train2017.json"}):
        return []
    has = {part: part in image_folders or has_images_elsewhere for part in ("val2014", "train2014")}
    has_captions_from_karpathy = "dataset_coco.json" in names and has["val2014"] and has["train2014"]
    has["annotations"] = has_captions_from_karpathy or any(
        {f"captions_train{year}.json", f"captions_val{year}.json"} <= names for year in (2014, 2017)
    )
    has["split"] = bool(settings.splits) or "dataset_coco.json" in names or has_split_lists(DEFAULT_PATH)
    return [
        part
        for part, archive in ARCHIVES.items()
        if not has[part] or _unpacked(DEFAULT_PATH, archive).exists()
    ]


def _scratch(root: Path, archive: Archive) -> Path:
    """Return the hidden folder in which an archive is downloaded and unpacked.

    It lies inside the destination, and so on the right disk if the destination is a link or a mount point.
    """
    return root / archive.folder / f".download-{archive.name.removesuffix('.zip')}"


def _unpacked(root: Path, archive: Archive) -> Path:
    """Return the folder that exists only while an archive's files are being moved to their destination."""
    return _scratch(root, archive) / "unpacked"


def local_archive(root: Path, archive: Archive) -> Path:
    """Return the user's copy of an archive in the dataset's folder, or else the path to download it to."""
    own_copy = root / archive.name
    return own_copy if own_copy.is_file() else _scratch(root, archive) / archive.name


def find_problem(root: Path, part: str, settings: DatasetSettings) -> str | None:
    """Return why `install` would fail at once, or None. Addresses are tried, but nothing is downloaded."""
    archive = ARCHIVES[part]
    if problem := _broken_link(root / archive.folder):
        return problem
    if local_archive(root, archive).exists():
        return None
    url = archive.address(settings.mirror)
    cause = unreachable(url)
    if cause is None:
        return None
    failure = f"{url} cannot be downloaded ({cause})"
    if part == "split":
        second_url = _split_list_url("test", settings.mirror)
        second_cause = unreachable(second_url)
        if second_cause is None:
            return None
        failure += f", nor can {second_url} ({second_cause})"
    return f"{failure}. Put {archive.name} into {root}, or name a server that has it in dataset.mirror."


def _broken_link(path: Path) -> str | None:
    if path.is_symlink() and not path.exists():
        return f"{path} is a link to {path.readlink()}, which does not exist. Mount its disk or create it."
    return None


def install(root: Path, part: str, settings: DatasetSettings) -> None:
    """Put one part of the dataset into `root`, resuming earlier work. No existing file is replaced."""
    archive = ARCHIVES[part]
    if problem := _broken_link(root / archive.folder):
        raise InputError(problem)
    if part != "split":
        _install_archive(root, archive, settings)
        return
    url = archive.address(settings.mirror)
    try:
        if not local_archive(root, archive).exists() and (cause := unreachable(url)):
            raise InputError(f"{url} cannot be downloaded ({cause}).")
        _install_archive(root, archive, settings)
    except InputError as error:
        if (root / archive.name).is_file():  # The user has chosen this file, so it is not passed over.
            raise
        log.warning(f"{error} Taking the same split from Anderson's lists, which lack Karpathy's tokens.")
        _install_split_lists(root, settings.mirror)
    shutil.rmtree(_scratch(root, archive), ignore_errors=True)


def _install_archive(root: Path, archive: Archive, settings: DatasetSettings) -> None:
    scratch, unpacked = _scratch(root, archive), _unpacked(root, archive)
    if not unpacked.exists():
        source = local_archive(root, archive)
        fetch(archive.address(settings.mirror), source, save_as=root / archive.name)
        _verify_archive(source, (settings.checksums or {}).get(archive.name, archive.checksum))
        shutil.rmtree(scratch / "unpacking", ignore_errors=True)
        unpack(source, archive.members, scratch / "unpacking")
        (scratch / "unpacking").rename(unpacked)
    (scratch / archive.name).unlink(missing_ok=True)
    for file in sorted(unpacked.iterdir()):
        destination = root / archive.folder / file.name
        if not destination.exists():
            file.rename(destination)
    shutil.rmtree(scratch)


def _verify_archive(path: Path, expected: str) -> None:
    """Raise `InputError` if the archive has another checksum. It is kept, as it may have taken hours."""
    if not expected:
        return
    algorithm = expected.partition(":")[0]
    found = f"{algorithm}:{file_checksum(path, algorithm)}"
    if found != expected:
        raise InputError(
            f"{path} has the checksum {found}, but {expected} was expected. If it is damaged, delete it and "
            f'run again. If you trust it, add `{path.name}: "{found}"` to dataset.checksums.'
        )


def _split_list_url(split: str, mirror: Mirror | None) -> str:
    folder = mirror.rstrip("/") if isinstance(mirror, str) else SPLIT_LISTS_URL
    return f"{folder}/karpathy_{split}_images.txt"


def _install_split_lists(root: Path, mirror: Mirror | None) -> None:
    """Write Karpathy's split as lists in `root/karpathy-split`. All images not held out are for training."""
    archive = ARCHIVES["split"]
    scratch = _scratch(root, archive)
    lists: dict[str, list[str]] = {}
    for split, checksum in SPLIT_LIST_CHECKSUMS.items():
        url, path = _split_list_url(split, mirror), scratch / f"{split}.txt"
        advice = f"Put {archive.name} into {root}, or name a server that has it in dataset.mirror."
        try:
            fetch(url, path)
        except InputError as error:
            raise InputError(f"Neither source of Karpathy's split can be downloaded. {advice}") from error
        if not has_checksum(path, checksum):
            path.unlink()
            raise InputError(f"The file at {url} does not have the checksum {checksum}. {advice}")
        # Each line is like "val2014/COCO_val2014_000000253964.jpg 253964".
        lists[split] = [Path(line.split()[0]).name for line in path.read_text().splitlines()]

    held_out = {coco_id(name) for names in lists.values() for name in names}
    lists["train"] = sorted(name for name in _annotated_images(root) if coco_id(name) not in held_out)
    for split, names in lists.items():
        write_text(root / ".karpathy-split" / f"{split}.txt", "".join(f"{name}\n" for name in names))
    (root / ".karpathy-split").replace(root / "karpathy-split")  # All three lists appear at once.


def _annotated_images(root: Path) -> set[str]:
    """Return the file names of all images in COCO's caption files of 2014, or else in those of 2017."""
    files = {name: folder / name for folder, names in walk(root, depth=2) for name in names}
    year = 2014 if "captions_train2014.json" in files else 2017
    images: set[str] = set()
    for half in ("train", "val"):
        path = files[f"captions_{half}{year}.json"]
        images.update(image["file_name"] for image in parse_json(read_text(path), path)["images"])
    return images


def placeholder_fingerprint() -> Fingerprint:
    """Return the fingerprint that runs are planned with before the download."""
    by_split = {
        kind: {split: f"coco {split} {kind}" for split in SPLITS} for kind in ("images", "captions", "ids")
    }
    digests: dict[str, Any] = {"pictures": "coco pictures", "files": "coco files", **by_split}
    return Fingerprint(name="coco", split_name="karpathy", missing=[], counts=dict(IMAGES), **digests)


def _digests(fingerprint: Fingerprint) -> list[str]:
    by_split = (fingerprint.images, fingerprint.captions, fingerprint.ids)
    return [fingerprint.pictures, fingerprint.files, *(each[split] for each in by_split for split in SPLITS)]


def verify_download(
    root: Path, found: Fingerprint, captions: int, settings: DatasetSettings, work_dir: Path
) -> None:
    """Check that the folder holds all of COCO with Karpathy's split, and record its digests.

    Anything else gets no record, so its runs can never share a hash with those on the real dataset.
    """
    expected = placeholder_fingerprint()
    facts = ("name", "split_name", "counts", "missing")
    if captions == CAPTIONS and all(getattr(found, fact) == getattr(expected, fact) for fact in facts):
        names = dict(zip(_digests(found), _digests(expected), strict=True))
        earlier = read_json_or_empty(work_dir / RECORD_COPY).get("names", names)
        if earlier != names:  # The split's two sources, for example, give different tokens.
            raise InputError(
                f"{root} has been downloaded, but differs from the download that the runs in {work_dir} "
                "were made from. Run the command again; it will train new models where the data differs."
            )
        write_json(root / RECORD, {"format": 1, "names": names})
        _placeholders(root, found, work_dir)  # This copies the record to the work folder.
        return
    message = (
        f"{root} is still not the whole of COCO with Karpathy's split: it has "
        f"{' / '.join(f'{count:,}' for count in found.counts.values())} images, {len(found.missing):,} "
        f"of them missing, and {captions:,} captions. `topicap inspect {root}` shows more. "
        "Run the command again to use it as it is."
    )
    if not settings.checksums:
        raise InputError(message)
    log.warning(message)  # With checksums of their own, the user has asked for other archives.


def with_placeholders(root: Path, found: Fingerprint, work_dir: Path) -> Fingerprint:
    """Return `found`, with its placeholder for each digest that has not changed since the download."""
    names = _placeholders(root, found, work_dir)

    def substitute(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: substitute(inner) for key, inner in value.items()}
        return names.get(value, value) if isinstance(value, str) else value

    return replace(found, **substitute(asdict(found)))


def _placeholders(root: Path, found: Fingerprint, work_dir: Path) -> dict[str, str]:
    """Return the placeholder for each digest of the download, and keep a copy of that record with the runs.

    The copy serves when the dataset's own record is lost. It applies to the folder that it was copied from,
    and to any folder with exactly the same content, so it changes the hashes of no other dataset.
    """
    copy = read_json_or_empty(work_dir / RECORD_COPY)
    if names := read_json_or_empty(root / RECORD).get("names"):
        current = {"format": 1, "root": os.path.relpath(root), "names": names}
        if copy != current:
            with suppress(OSError):  # Planning must also work in a folder that is read-only.
                write_json(work_dir / RECORD_COPY, current)
        return names
    names = copy.get("names", {})
    if copy.get("root") == os.path.relpath(root) or names.keys() == set(_digests(found)):
        return names
    return {}
