"""Which columns of a user's table hold the image, its captions and its split."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from topicap.data.names import is_image
from topicap.data.source import SPLIT_WORDS
from topicap.io.errors import InputError, some_of

# Where a table has several, the earliest is taken.
IMAGE_NAMES = (
    *("imagepath", "imgpath", "filepath", "path", "filename", "imagefilename", "imagefile", "imagename"),
    *("imgname", "file", "image", "images", "img", "photo", "picture", "imageid", "imgid"),
)
CAPTION_NAMES = (r"captions?", r"texts?", r"sentences?|raw", r"descriptions?", r"comment", r"alt(text)?")
SPLIT_NAMES = ("split", "set", "subset", "partition")
RENAME = "Call the columns `image`, `caption` and, if there is one, `split`."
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

    def only(what: str, candidates: list[int]) -> int:
        if len(candidates) > 1:
            raise InputError(
                f"{path}: {what} could be in any of {some_of([labels[n] for n in candidates])}. {RENAME}"
            )
        if not candidates:
            raise InputError(f"{path}: {what} are in none of {some_of(labels, 8)}. {RENAME}")
        return candidates[0]

    named = [at for name in IMAGE_NAMES for at in _named(header, name)]
    files = [at for at in range(width) if 2 * sum(map(names_an_image, cells[at])) > len(cells[at])]
    image = only("the images' file names", [at for at in named if at in files][:1] or files or named[:1])

    splits = _named(header, "split") or _named(header, "|".join(SPLIT_NAMES))
    splits = splits or [at for at in range(width) if _all_splits(cells[at])]
    split = only("the split", splits) if splits else None

    kinds = list(filter(None, (_named(header, rf"({name})\d*") for name in CAPTION_NAMES)))
    if len(kinds) == 1 or _named(header, r"captions?\d*"):
        return Columns(image, kinds[0], split, [labels[at] for kind in kinds[1:] for at in kind])
    with_words = [at for at in range(width) if at not in (image, split) and _has_words(cells[at])]
    return Columns(
        image, [only("the captions", [at for kind in kinds for at in kind] or with_words)], split, []
    )


def _all_splits(cells: Sequence[Any]) -> bool:
    return bool(cells) and all(str(cell).strip().lower() in SPLIT_WORDS for cell in cells)


def _has_words(cells: Sequence[Any]) -> bool:
    return any(
        character.isalpha() for cell in cells if isinstance(cell, str | list) for character in str(cell)
    )
