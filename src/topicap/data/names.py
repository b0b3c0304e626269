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
# Cameras' raw files and other pictures that Pillow cannot open. `topicap inspect` reports them.
UNSUPPORTED = (".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".rw2", ".raf", ".jxl", ".dcm")
IMAGE_NAME = (
    rf"\.(?i:{'|'.join(suffix[1:] for suffix in _SUFFIXES)})"  # a regular expression for an image's suffix
)
_COCO_STEM = re.compile(r"(?:coco_[a-z]+20\d\d_)?(\d{12})")
T = TypeVar("T")


def is_image(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def is_url(name: str) -> bool:
    return name[:8].lower().startswith(("http://", "https://"))


def image_key(name: str) -> str:
    """Return the name in lower case, without its folders and suffix. For a COCO file name, return its id."""
    key = unicodedata.normalize("NFC", name.rpartition("/")[2].lower())  # macOS stores accents separately
    stem = key.rpartition(".")[0] if is_image(key) else key
    coco = _COCO_STEM.fullmatch(stem)
    return str(int(coco[1])) if coco else stem


def coco_id(name: str) -> int | None:
    """Return the id in a file name of COCO 2014 or 2017, or None for any other name."""
    stem, _, suffix = name.rpartition("/")[2].lower().rpartition(".")
    coco = _COCO_STEM.fullmatch(stem)
    return int(coco[1]) if coco and suffix == "jpg" else None


def posix(name: str) -> str:
    """Return a path with forward slashes, composed accents and no leading `./`."""
    return unicodedata.normalize("NFC", name).strip().replace("\\", "/").removeprefix("./")


def plain_name(name: str) -> str:
    """Return the name without a web address's query and escapes, or the prefix of a Label Studio upload."""
    name = posix(name)
    if is_url(name):
        name = posix(unquote(re.split(r"[?#]", name)[0]))
    return re.sub(r"^(?:.*/)?data/upload/\d+/[0-9a-f]{8}-", "", name) if "/" in name else name


def split_names(cell: str) -> list[str]:
    """Return the images in a cell that lists several, such as `a.jpg, b.jpg`. Any other cell is one name."""
    if cell.count(".") > 1:
        for separator in (r"[,;|\s](?=https?://)", r"[,;|\n]", r"\s"):
            parts = [part.strip(",;| \n") for part in re.split(separator, cell)]
            names = [part for part in parts if part]
            if len(names) > 1 and all(is_url(name) or is_image(name) for name in names):
                return names
    return [cell]


class NameIndex(Generic[T]):
    """Finds the paths that a name refers to, in a time that does not grow with the number of paths."""

    def __init__(self, paths: Iterable[tuple[str, T]]) -> None:
        self._by_ending: dict[str, list[tuple[str, T]]] = defaultdict(list)
        for pair in paths:
            endings = _endings(pair[0])
            for ending in (f"/{endings[0]}", *endings):
                self._by_ending[ending].append(pair)

    def fitting(self, name: str) -> list[tuple[str, T]]:
        """Return the paths that end in the name, or else the longest paths in which the name ends.

        The path `photos/may/1.jpg` fits both `may/1.jpg` and `D:/photos/may/1.jpg`, but not `june/1.jpg`.
        """
        whole, *shorter = _endings(name)
        for ending in (whole, *(f"/{ending}" for ending in shorter)):
            if ending in self._by_ending:
                return self._by_ending[ending]
        return []

    def namesakes(self, name: str) -> list[tuple[str, T]]:
        """Return the paths with this file name, in any folder and with any suffix."""
        return self._by_ending.get(_endings(name)[-1], [])

    def find(self, name: str) -> list[T]:
        """Return the values of the paths that fit the name best, or else of its namesakes in any folder."""
        return [value for _, value in closest(name, self.fitting(name) or self.namesakes(name))]


def closest(name: str, pairs: list[tuple[str, T]]) -> list[tuple[str, T]]:
    """Return the pairs whose path is spelt most like the name in letter case, suffix and leading zeros."""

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
    """Return the normalised endings of a path, longest first: `a/b/7`, `b/7` and `7` for `A/B/007.jpg`."""
    key = image_key(path)
    endings = [key.lstrip("0") if key.isdigit() else key]
    for folder in posix(path).lower().split("/")[-2::-1] if "/" in path else ():
        endings.insert(0, f"{folder}/{endings[0]}")
    return endings
