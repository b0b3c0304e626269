"""Reading caption annotations in COCO's format."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from topicap.data.dataset import Caption, problem
from topicap.data.formats.fields import FLAGGED, FLAGS, each, get, get_caption, get_id, group_label, is_set
from topicap.data.names import coco_id, posix
from topicap.data.source import SPLIT_WORDS, Entry, Format, Partition, Reading, Source
from topicap.io.errors import InputError


def read(files: list[Path], reading: Reading) -> Iterator[Source]:
    files = _one_release(files) if len(files) > 1 else files
    yield from_documents(files, map(reading.json, files), reading)


def from_documents(files: list[Path], documents: Iterable[Any], reading: Reading) -> Source:
    """Return the images and captions of one or more parsed annotation files."""
    entries: dict[int | str, Entry] = {}
    strays: list[int | str] = []
    flagged: list[str] = []
    synthetic = False
    name_key = reading.image_column or "file_name"
    caption_keys = tuple(reading.caption_columns or ["caption"])
    for path, document in zip(files, documents, strict=True):
        folder = path.stem.lower().partition("_")[2]
        for entry in each(
            path, document, "images", partial(_image, key=name_key, group=reading.group_column)
        ):
            entry.folder = folder
            earlier = entries.setdefault(entry.id, entry)
            if earlier.name != entry.name:
                raise InputError(
                    f"{path}: the id {entry.id} is given to {entry.name} and to {earlier.name}. "
                    "Ids must be unique across the annotation files."
                )
            if earlier.folder != folder:
                raise InputError(f"{path}: image {entry.id} is also in the annotations of {earlier.folder}")
        for image_id, captions in each(
            path, document, "annotations", partial(_annotation, keys=caption_keys)
        ):
            if image_id not in entries:
                strays.append(image_id)
            elif captions:
                entries[image_id].captions += captions
            else:
                flagged.append(entries[image_id].name)
        info = document.get("info")
        synthetic |= isinstance(info, dict) and info.get("synthetic") is True

    if synthetic:
        name = "synthetic"
    elif all(coco_id(entry.name) == entry.id for entry in entries.values()):
        name = "coco"
    else:
        name = "coco-format"
    problems = problem('captions left out, as their image_id is not under "images"', strays)
    problems += problem(FLAGGED, flagged)
    partition = _partition(files, entries.values())
    return Source(files[0], name, list(entries.values()), partition, False, problems, name_key, caption_keys)


def _partition(files: list[Path], entries: Iterable[Entry]) -> Partition | None:
    """Return the split that the files' names give, if there is a test file. COCO itself has none."""
    if len(files) == 1 or not any("_test" in path.name.lower() for path in files):
        return None
    splits = {f"{entry.folder}/{entry.name}": SPLIT_WORDS[entry.folder[:-4]] for entry in entries}
    return Partition(files[0].with_name("captions_*.json"), splits)


def _one_release(files: list[Path]) -> list[Path]:
    """Return the files of one year: the year with more files, or else the earlier."""
    releases: dict[str, dict[str, Path]] = {}
    for path in files:
        release = releases.setdefault(path.stem[-4:], {})
        other = release.setdefault(path.name, path)
        if other != path:
            raise InputError(f"{other} and {path} are two copies of the annotations. Keep one.")
    return list(max((releases[year] for year in sorted(releases)), key=len).values())


def _image(record: Any, key: str, group: str | None) -> Entry:
    """Return the entry for one of the "images". Without a file name, its URL or its id serves as the name."""
    number = get_id(record, "id")
    address = record.get("coco_url") or record.get("flickr_url") or number
    name = posix(get(record, key, str, str(address) if key == "file_name" else None))
    return Entry(number, name, groups=group_label(record.get(group)) if group else ())


def _annotation(record: Any, keys: tuple[str, ...]) -> tuple[int | str, list[Caption]]:
    """Return an annotation's image id and its captions. A flagged annotation has no captions."""
    captions = [Caption(get_caption(record, key)) for key in keys]
    is_flagged = not record.keys().isdisjoint(FLAGS) and any(is_set(record.get(flag)) for flag in FLAGS)
    return get_id(record, "image_id"), [] if is_flagged else captions


FORMAT = Format(
    "annotations/captions_train2017.json", re.compile(r"captions_(train|val|test)20\d\d\.json"), read
)
