"""Recognising an image by its file name."""

import re
import unicodedata

_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".avif", ".heic")
IMAGE_NAME = rf"\.(?i:{'|'.join(suffix[1:] for suffix in _SUFFIXES)})"  # a pattern for the end of one
_COCO_NAME = re.compile(r"(?:coco_[a-z]+20\d\d_)?((\d{12})\.jpg)")


def is_image(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def image_key(name: str) -> str:
    """What the names of one image share, whatever their folder, their case and their release of COCO."""
    key = unicodedata.normalize("NFC", name.rpartition("/")[2].lower())  # macOS keeps accents apart
    coco = _COCO_NAME.fullmatch(key)
    return coco[1] if coco else key


def coco_id(name: str) -> int | None:
    """The id in a name that COCO gave, in 2014 or 2017."""
    coco = _COCO_NAME.fullmatch(name.rpartition("/")[2].lower())
    return int(coco[2]) if coco else None


def posix(name: str) -> str:
    """A relative path as it was meant, on whichever system it was written."""
    return unicodedata.normalize("NFC", name).strip().replace("\\", "/").removeprefix("./")
