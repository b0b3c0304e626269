"""Reading one table of images and captions, such as a CSV, JSON or Parquet file."""

import re
from pathlib import Path
from typing import Any

from topicap.data.dataset import Caption, Split, problem
from topicap.data.drafts import LEFT_OUT, UNREVIEWED, Drafts
from topicap.data.embedded import Embedded
from topicap.data.facts import facts_text
from topicap.data.formats import coco, flickr, karpathy, records, sheets
from topicap.data.formats.choice import Columns, Record, choose, choose_without_captions, leaves
from topicap.data.formats.fields import FLAGGED, FLAGS, group_label, is_absent, is_set
from topicap.data.names import IMAGE_NAME, posix, split_names
from topicap.data.review_history import RESTORED, with_lost_changes
from topicap.data.source import OWN, SPLIT_WORDS, Entry, NoCaptions, Partition, Reading, Source
from topicap.io.errors import InputError
from topicap.io.text import parse_json

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", *JSON_SUFFIXES, *sheets.WORKBOOKS)
_NUMBERED = re.compile(rf"({IMAGE_NAME})#\d+$")  # `dog.jpg#0`, as in Flickr's token files


def is_table(name: str) -> bool:
    """Return whether a file of this name may be a table. Excel's lock files start with `~$`."""
    return name.lower().endswith(SUFFIXES) and not name.startswith("~$")


def read_file(path: Path, reading: Reading) -> Source:
    found = read_records(path, reading)
    return found if isinstance(found, Source) else from_records(path, found, reading)


def read_records(path: Path, reading: Reading) -> records.Records | Source:
    """Return the file's records, or a finished `Source` if it is in COCO's, Karpathy's or Flickr's format."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return records.read_parquet(path)
    if suffix in sheets.WORKBOOKS:
        return sheets.read_workbook(path, reading)
    text = reading.text(path)
    if suffix not in JSON_SUFFIXES and not re.match(r'\s*(\[\s*)?\{\s*"', text):
        if flickr.is_token_file(text):
            return flickr.from_text(path, text)
        return sheets.from_text(path, text, reading)
    if records.is_json_lines(text) or (suffix in (".jsonl", ".ndjson") and text.lstrip()[:1] != "["):
        return records.from_json_lines(path, text)
    document = parse_json(text, path)
    images = document.get("images") if isinstance(document, dict) else None
    if images and isinstance(images, list) and isinstance(images[0], dict):
        if "annotations" in document:
            if _holds_only_boxes(document["annotations"]) and not reading.caption_columns:
                raise NoCaptions(f"{path} holds COCO's annotations for object detection, and no captions.")
            return coco.from_documents([path], [document], reading)
        columns_are_named = reading.caption_columns or reading.image_column
        if {"filename", "sentences"} <= images[0].keys() and not columns_are_named:
            return karpathy.from_document(path, document)
    return records.from_json(path, document)


def _holds_only_boxes(annotations: Any) -> bool:
    first = annotations[0] if isinstance(annotations, list) and annotations else None
    return isinstance(first, dict) and "bbox" in first and "caption" not in first


def from_records(
    path: Path, found: records.Records, reading: Reading, names_are_files: bool = False
) -> Source:
    """Return the images and captions in the records.

    With `names_are_files`, the image column holds exact paths from the disk, which are not normalised.
    """
    if not any(record for _, record in found):
        raise NoCaptions(f"{path} holds no captions")
    columns = choose(path, [record for _, record in found], reading)
    entries: dict[str, Entry] = {}
    partition = Partition(path, {})
    flagged: list[str] = []
    shared, without_image = [], []
    drafts = None
    restored: list[str] = []
    if not (names_are_files or reading.keeps_drafts):
        found, restored = with_lost_changes(path, found, columns)
        drafts = _drafts_in(path, found)
    drafted: list[str] = []
    for place, record in found:
        try:
            images = [record[columns.image]] if names_are_files else images_in(record, columns.image)
            if drafts and images and isinstance(images[0], str):
                name = images[0]
                unreviewed = [c for c in columns.captions if drafts.status(record, c, name) in UNREVIEWED]
                record = record | dict.fromkeys(unreviewed)
                drafted += [name] * len(unreviewed)
            texts = texts_in(record, columns)
            if not images and texts and reading.for_scores:
                raise ValueError(f"no image is named under {columns.image!r}.")
            split = _split(record, columns) if images else None
        except ValueError as error:
            values = (leaves(other.get(column)) for _, other in found for column in columns.captions)
            has_text = any(isinstance(value, str) for cell in values for value in cell)
            raise (InputError if has_text else NoCaptions)(f"{path}, {place}: {error}") from None
        if not images:
            without_image.append(place)
        groups = [f"{path}, {place}"] if len(images) > 1 else []
        if columns.group:
            groups += [label for value in leaves(record.get(columns.group)) for label in group_label(value)]
        for image in images:
            if isinstance(image, Embedded):
                name, address = image.address.relative_to(path.parent).as_posix(), image.address
            else:
                name, address = image, None
            entry = entries.setdefault(name, Entry(name, name, embedded=address))
            if drafts and not texts:
                entry.is_under_review = True
            else:
                entry.captions += [Caption(text) for text in texts or [""] if text is not None]
            entry.groups += tuple(label for label in groups if label not in entry.groups)
            _add_facts(entry, record, columns, f"{path}, {place}")
            flagged += [name] * texts.count(None)
            if len(images) > 1:
                shared.append(name)
            if split:
                partition.add(name, split)
    if not entries:
        raise NoCaptions(f"{path}: no image is named under {columns.image!r}.")
    problems = [
        *problem(f"lines of {path.name} left out, as they name no image", without_image),
        *problem("columns that are not read as captions", columns.left_out),
        *problem("caption columns that hold labels or single words", columns.labels),
        *problem("images that share their captions with another", shared),
        *problem(FLAGGED, flagged),
        *problem(RESTORED, restored),
        *problem(LEFT_OUT, [name for name in dict.fromkeys(drafted) if entries[name].awaits_review]),
    ]
    return Source(
        path,
        OWN,
        list(entries.values()),
        partition if partition.splits else None,
        problems=problems,
        image_column=columns.image,
        caption_columns=tuple(columns.captions),
        context_hints=tuple(columns.context_hints),
        is_under_review=bool(drafts),
    )


def _drafts_in(path: Path, found: records.Records) -> Drafts | None:
    """Return what tells the table's drafts from its captions, or None if topicap has not written to it."""
    drafts = Drafts(path, {column for _, record in found for column in record})
    return drafts if drafts.are_possible else None


def listed_images(path: Path, found: records.Records, reading: Reading) -> list[Entry]:
    """Return the images that the records name, with their facts and without any captions."""
    columns = choose_without_captions(path, [record for _, record in found], reading)
    entries: dict[str, Entry] = {}
    for place, record in found:
        try:
            images = images_in(record, columns.image)
        except ValueError as error:
            raise InputError(f"{path}, {place}: {error}") from None
        for name in images:
            if isinstance(name, Embedded):
                raise InputError(f"{path} holds the pictures themselves. Save them as files to caption them.")
            _add_facts(entries.setdefault(name, Entry(name, name)), record, columns, f"{path}, {place}")
    if not entries:
        raise InputError(f"{path}: no image is named under {columns.image!r}.")
    return list(entries.values())


def _add_facts(entry: Entry, record: Record, columns: Columns, place: str) -> None:
    """Give the entry the record's facts, unless an earlier record of the same image had some."""
    if columns.context and not entry.facts:
        values = {name: leaves(record.get(column)) for name, column in columns.context.items()}
        entry.facts = facts_text(values, place)


def images_in(record: Record, column: str) -> list[str | Embedded]:
    """Return the images that a record names or holds. The values 42, 42.0 and "42" are the same name."""
    images: list[str | Embedded] = []
    for value in leaves(record.get(column)):
        if isinstance(value, Embedded):
            images.append(value)
        elif type(value) is int or (isinstance(value, float) and value.is_integer()):
            images.append(str(int(value)))
        elif not isinstance(value, str):
            raise ValueError(f"an image should be a name or a whole number, not {str(value)[:60]}")
        elif value.strip():
            images += [_NUMBERED.sub(r"\1", posix(name)) for name in split_names(value)]
    return list(dict.fromkeys(images))


def _split(record: Record, columns: Columns) -> Split | None:
    word = str(record.get(columns.split or "") or "").strip()
    if word and word.lower() not in SPLIT_WORDS:
        raise ValueError(f"the split is {word[:40]!r}, and should be train, val or test")
    return SPLIT_WORDS.get(word.lower())


def texts_in(record: Record, columns: Columns) -> list[str | None]:
    """Return the record's captions, with None in place of each that is flagged as rejected."""
    texts: list[str | None] = []
    for column in columns.captions:
        value: Any = record.get(column)
        if column in columns.word_lists and value:
            lists = value if isinstance(value[0], list) else [value]
            value = [" ".join(map(str, leaves(words))) for words in lists]
        parent = column[: column.rfind(".") + 1]
        flags = [record[parent + flag] for flag in FLAGS if record.get(parent + flag)]
        for index, inner in enumerate(value if isinstance(value, list) else [value]):
            is_flagged = any(is_set(f[index] if isinstance(f, list) and index < len(f) else f) for f in flags)
            for text in leaves(inner):
                if is_absent(text):
                    continue
                if not isinstance(text, str):
                    raise ValueError(f"a caption should be text, not {str(text)[:60]}")
                texts.append(None if is_flagged else text.strip())
    return texts
