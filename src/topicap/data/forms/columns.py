"""Which columns of a user's table hold the image, its captions and its split."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from topicap.data.names import is_image
from topicap.data.source import SPLIT_WORDS
from topicap.errors import InputError, some_of

# Where a table has several, the earliest is taken.
IMAGE_NAMES = (
    *("imagepath", "imgpath", "filepath", "path", "filename", "imagefilename", "imagefile", "imagename"),
    *("imgname", "file", "image", "images", "img", "photo", "picture", "imageid", "imgid"),
)
CAPTION_NAMES = (r"captions?", r"texts?", r"sentences?|raw", r"descriptions?", r"comment", r"alt(text)?")
SPLIT_NAMES = ("split", "set", "subset", "partition")
RENAME = "Call the columns `image` and `caption`."
Row = Sequence[Any]


@dataclass(frozen=True)
class Columns:
    image: int
    captions: list[int]
    split: int | None
    passed_over: list[str]  # others that may be meant as captions


def _plain(name: Any) -> str:
    return re.sub(r"[\W_]+", "", str(name).casefold())


def _named(header: Row, pattern: str) -> list[int]:
    return [at for at, name in enumerate(header) if re.fullmatch(pattern, _plain(name))]


def is_header(row: Row) -> bool:
    """Whether it names an image column and a caption column in words that we know."""
    return bool(_named(row, "|".join(IMAGE_NAMES)) and _named(row, rf"({'|'.join(CAPTION_NAMES)})\d*"))


def names_an_image(cell: Any) -> bool:
    return isinstance(cell, dict) or (isinstance(cell, str) and is_image(cell.strip()))


def find_columns(path: Path, header: Row, rows: Sequence[Row]) -> Columns:
    """By their names, or else by what they hold, where that leaves no doubt. `header` may be empty."""
    width = max(map(len, [header, *rows]))
    labels = [str(header[at]).strip() if at < len(header) else "" for at in range(width)]
    labels = [label or f"column {at + 1}" for at, label in enumerate(labels)]
    cells = [[row[at] for row in rows if at < len(row) and row[at] not in (None, "")] for at in range(width)]

    named = [at for name in IMAGE_NAMES for at in _named(header, name)]
    files = [at for at in range(width) if 2 * sum(map(names_an_image, cells[at])) > len(cells[at])]
    images = [at for at in named if at in files][:1] or files or named[:1]
    if len(images) != 1:
        found = (
            f"could be in any of {some_of([labels[at] for at in images])}"
            if images
            else f"are in none of {some_of(labels, 8)}"
        )
        raise InputError(f"{path}: the images' file names {found}. {RENAME}")

    splits = _named(header, "|".join(SPLIT_NAMES)) or [at for at in range(width) if _all_splits(cells[at])]
    if len(splits) > 1:
        splits = _named(header, "split") or splits
    if len(splits) > 1:
        raise InputError(f"{path}: the split could be in any of {some_of([labels[at] for at in splits])}.")

    kinds = list(filter(None, (_named(header, rf"({name})\d*") for name in CAPTION_NAMES)))
    if len(kinds) > 1 and not _named(header, r"captions?\d*"):
        kinds = [[at] for kind in kinds for at in kind]
    elif not kinds:
        kinds = [[at] for at in range(width) if at not in images + splits and _has_words(cells[at])]
    elif kinds:
        others = [labels[at] for kind in kinds[1:] for at in kind]
        return Columns(images[0], kinds[0], splits[0] if splits else None, others)
    if len(kinds) != 1:
        found = (
            f"could be in any of {some_of([labels[at] for (at,) in kinds])}"
            if kinds
            else f"are in none of {some_of(labels, 8)}"
        )
        raise InputError(f"{path}: the captions {found}. {RENAME} Quote a caption that holds the separator.")
    return Columns(images[0], kinds[0], splits[0] if splits else None, [])


def _all_splits(cells: Sequence[Any]) -> bool:
    return bool(cells) and all(str(cell).strip().lower() in SPLIT_WORDS for cell in cells)


def _has_words(cells: Sequence[Any]) -> bool:
    return any(
        character.isalpha() for cell in cells if isinstance(cell, str | list) for character in str(cell)
    )
