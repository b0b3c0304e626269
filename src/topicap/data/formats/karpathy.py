"""Reading Karpathy's `dataset_*.json`, which gives captions, their tokens and a split."""

import re
import sys
from pathlib import Path
from typing import Any

from topicap.data.captions import PUBLISHED
from topicap.data.dataset import Caption, Split
from topicap.data.formats.fields import FieldError, each, get, get_caption
from topicap.data.names import coco_id, posix
from topicap.data.source import SPLIT_WORDS, Entry, Format, Partition, Reading, Source
from topicap.io.errors import InputError

_PATTERN = re.compile(r"dataset(_[\w-]+)?\.json")


def read(path: Path, reading: Reading) -> Source:
    return from_document(path, reading.json(path))


def from_document(path: Path, document: Any) -> Source:
    entries: dict[int | str, Entry] = {}
    partition = Partition(path, {})
    for entry, split in each(path, document, "images", _image):
        if split:
            partition.add(entry.name, split)
        if entries.setdefault(entry.id, entry) is not entry:
            raise InputError(f'{path}: image {entry.id} is under "images" twice')
    name = str(document.get("dataset") or path.stem.removeprefix("dataset_")).strip().lower()
    name = name if name in PUBLISHED else "karpathy-format"
    return Source(
        path, name, list(entries.values()), partition if partition.splits else None, has_tokens=True
    )


def _image(record: Any) -> tuple[Entry, Split | None]:
    name = posix(get(record, "filename", str))
    word = get(record, "split", str, "")
    split = SPLIT_WORDS.get(word.strip().lower())
    if word and split is None:
        raise FieldError(f'has "split": {word!r}, which must be train, restval, val or test')
    number = coco_id(name) if record.get("cocoid") is None else get(record, "cocoid", int)
    captions = [_caption(sentence) for sentence in get(record, "sentences", list)]
    folder = posix(get(record, "filepath", str, ""))
    imgid = None if record.get("imgid") is None else get(record, "imgid", int)
    return Entry(name if number is None else number, name, folder, captions, imgid), split


def _caption(sentence: Any) -> Caption:
    words = get(sentence, "tokens", list, [])
    try:
        tokens = tuple(map(sys.intern, " ".join(words).split()))
    except TypeError:
        raise FieldError(f'has "tokens": {words}, which must all be text') from None
    if not tokens:
        return Caption(get_caption(sentence, "raw"))
    return Caption(get(sentence, "raw", str, "") or " ".join(tokens), tokens)


def _has_karpathy_format(path: Path) -> bool:
    """Return whether the file has one of the three published names, or starts as those files do.

    Other tools write files such as `dataset_info.json`, which must not be mistaken for damaged annotations.
    """
    if path.stem.lower().removeprefix("dataset_") in PUBLISHED:
        return True
    try:
        with path.open("rb") as file:
            return b'"sentences"' in file.read(65_536).replace(b"\0", b"")  # removing zeros covers UTF-16
    except OSError:
        return False


FORMAT = Format(
    "dataset_coco.json",
    _PATTERN,
    lambda files, reading: (read(file, reading) for file in files),
    _has_karpathy_format,
)
