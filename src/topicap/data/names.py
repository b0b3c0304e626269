"""Recognising an image by its file name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Generic, TypeVar
from urllib.parse import unquote

_SUFFIXES = (
    *(
        ".jpg",
        ".jpeg",
        ".jpe",
        ".jfif",
        ".jfi",
        ".jif",
        ".pjpeg",
        ".pjp",
        ".mpo",
        ".jp2",
        ".j2k",
        ".jpx",
        ".jpf",
    ),
    *(".heic", ".heif", ".hif", ".avif", ".webp", ".png", ".apng", ".bmp", ".dib", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pnm", ".tga"),
)
# Cameras' raw files and other pictures that Pillow cannot open. They are reported, never passed over.
UNSUPPORTED = (".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".rw2", ".raf", ".jxl", ".dcm")
IMAGE_NAME = rf"\.(?i:{'|'.join(suffix[1:] for suffix in _SUFFIXES)})"  # a pattern for the end of one
_COCO_STEM = re.compile(r"(?:coco_[a-z]+20\d\d_)?(\d{12})")
T = TypeVar("T")


def is_image(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def image_key(name: str) -> str:
    """What all names of one image share: no folder, suffix or letter case. A name from COCO is its id."""
    key = unicodedata.normalize("NFC", name.rpartition("/")[2].lower())  # macOS keeps accents apart
    stem = key.rpartition(".")[0] if is_image(key) else key
    return str(int(coco[1])) if (coco := _COCO_STEM.fullmatch(stem)) else stem


def coco_id(name: str) -> int | None:
    """The id in a name that COCO gave, in 2014 or 2017."""
    stem, _, suffix = name.rpartition("/")[2].lower().rpartition(".")
    return int(coco[1]) if suffix == "jpg" and (coco := _COCO_STEM.fullmatch(stem)) else None


def posix(name: str) -> str:
    """A relative path as it was meant, on whichever system it was written."""
    return unicodedata.normalize("NFC", name).strip().replace("\\", "/").removeprefix("./")


def plain_name(name: str) -> str:
    """Without what a web address or an upload to Label Studio adds to a file's name."""
    name = posix(name)
    if re.match(r"(?i)https?://", name):
        name = posix(unquote(re.split(r"[?#]", name)[0]))
    return re.sub(r"^(?:.*/)?data/upload/\d+/[0-9a-f]{8}-", "", name) if "/" in name else name


class NameIndex(Generic[T]):
    """Finds what a name means among many paths, in a time that does not grow with their number."""

    def __init__(self, paths: Iterable[tuple[str, T]]) -> None:
        self._by_ending: dict[str, list[tuple[str, T]]] = defaultdict(list)
        for pair in paths:
            endings = _endings(pair[0])
            for ending in (f"/{endings[0]}", *endings):
                self._by_ending[ending].append(pair)

    def fitting(self, name: str) -> list[tuple[str, T]]:
        """The paths that end in the name, or else the longest ones in which the name ends."""
        whole, *shorter = _endings(name)
        return next(filter(None, map(self._by_ending.get, [whole, *(f"/{end}" for end in shorter)])), [])

    def namesakes(self, name: str) -> list[tuple[str, T]]:
        return self._by_ending.get(_endings(name)[-1], [])

    def find(self, name: str) -> list[T]:
        """What fits best, or else the namesakes in any folder."""
        return [value for _, value in closest(name, self.fitting(name) or self.namesakes(name))]


def closest(name: str, pairs: list[tuple[str, T]]) -> list[tuple[str, T]]:
    """Those whose path is spelt most like the name, where paths differ in case, suffix or leading zeros."""

    def likeness(path: str) -> tuple[bool, ...]:
        mine, theirs = posix(path).rpartition("/")[2], name.rpartition("/")[2]
        same_key = image_key(mine) == image_key(theirs)
        return (
            path == name,
            f"/{path}".endswith(f"/{name}"),
            mine == theirs,
            mine.lower() == theirs.lower(),
            same_key,
        )

    if len(pairs) < 2:
        return pairs
    best = max(likeness(path) for path, _ in pairs)
    return [pair for pair in pairs if likeness(pair[0]) == best]


def _endings(path: str) -> list[str]:
    """`A/B/007.jpg` ends in `a/b/7`, `b/7` and `7`."""
    key = image_key(path)
    endings = [key.lstrip("0") if key.isdigit() else key]
    for folder in posix(path).lower().split("/")[-2::-1] if "/" in path else ():
        endings.insert(0, f"{folder}/{endings[0]}")
    return endings
