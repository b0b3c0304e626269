"""Telling a user's table of captions from the other files in a folder, by its first few kilobytes."""

import re
from collections.abc import Container
from pathlib import Path

from topicap.data.formats.choice import IMAGE_NAMES, is_header
from topicap.data.formats.sheets import WORKBOOKS
from topicap.data.names import IMAGE_NAME, image_key
from topicap.data.source import Reading

_SEPARATOR, _LETTER = r"[,;|\t]", r"[^\W\d_]"
_BESIDE_TEXT = rf'{IMAGE_NAME}"? *{_SEPARATOR}.*{_LETTER}|{_SEPARATOR}.*{IMAGE_NAME}'
_KEY_OF_TEXT = rf'{IMAGE_NAME}"\s*:\s*[\[{{]?\s*"'
_USUAL_KEY = r'(?i)"\s*(captions?|text|description|sentences|annotations|images|conversations)\s*"\s*:'


def looks_like_captions(path: Path) -> bool:
    """A split list names images and nothing else, and a README names none."""
    suffix = path.suffix.lower()
    if suffix in (".parquet", *WORKBOOKS):
        return True
    start = _start(path)
    names_an_image = bool(re.search(IMAGE_NAME, start))
    if suffix in (".jsonl", ".ndjson"):
        return names_an_image
    if suffix == ".json":
        return names_an_image and bool(re.search(_KEY_OF_TEXT, start) or re.search(_USUAL_KEY, start))
    lines = [line[:500] for line in start.splitlines()[:50]]
    return any(
        re.search(_BESIDE_TEXT, line) or is_header(re.split(_SEPARATOR, line), Reading(), IMAGE_NAMES)
        for line in lines
    )


def mentions(path: Path, keys: Container[str]) -> bool:
    """The weaker sign, for a folder with nothing better: an image is named beside other text."""
    lines = [line for line in _start(path).splitlines() if re.search(r"\S[\s,;|]+\S", line)]
    cells = [cell.strip() for line in lines for cell in re.split(r'[,;|\t":#\uff1a]', line) if cell.strip()]
    return any(image_key(name).lstrip("0") in keys for cell in cells for name in (cell, cell.split()[0]))


def _start(path: Path) -> str:
    """Its ASCII is enough, which is the same in any encoding once UTF-16's zeros are gone."""
    try:
        with path.open("rb") as file:
            return file.read(16_384).replace(b"\0", b"").decode("utf-8", "ignore").lstrip("\ufeff")
    except OSError:
        return ""
