"""Reading JSON, JSON Lines and Parquet files into flat records."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from topicap.data.embedded import Embedded, with_addresses
from topicap.data.formats.choice import Record, is_header, leaves
from topicap.data.formats.fields import is_absent
from topicap.data.names import is_image, plain_name
from topicap.data.source import SPLIT_WORDS, NoCaptions, Reading
from topicap.io.errors import InputError
from topicap.io.text import parse_json

Records = list[tuple[str, Record]]  # each record with its place in the file, such as "line 7"
_ASKING_ROLES = ("human", "user", "system")  # what these speakers say in a conversation is not a caption
_IMAGE_TAG = re.compile(r"<img>([^<>]+)</img>")  # how Qwen-VL's conversations name an image


def is_json_lines(text: str) -> bool:
    """Return whether the first line is a complete JSON value and more lines follow it."""
    first, _, rest = text.strip().partition("\n")
    if not rest:
        return False
    try:
        json.loads(first)
    except (ValueError, RecursionError):
        return False
    return True


def from_json_lines(path: Path, text: str) -> Records:
    lines = ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())
    return _flat_records(path, ((f"line {number}", parse_json(line, path, number)) for number, line in lines))


def from_json(path: Path, document: Any) -> Records:
    return _flat_records(path, _objects(path, document))


def read_parquet(path: Path) -> Records:
    import pyarrow as pa  # imported here to keep planning fast
    import pyarrow.parquet as pq

    seen: dict[bytes, Embedded] = {}
    try:
        found = (record for batch in pq.ParquetFile(path).iter_batches(64) for record in batch.to_pylist())
        return _flat_records(
            path, ((f"record {n + 1}", with_addresses(r, path, n, seen)) for n, r in enumerate(found))
        )
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error


def _objects(path: Path, document: Any) -> Iterator[tuple[str, Any]]:
    """Yield the records of a JSON document, each with its place. The comments show the accepted shapes."""
    if isinstance(document, list):  # [record, ...]
        yield from ((f"entry {number}", record) for number, record in enumerate(document, 1))
        return
    if not isinstance(document, dict):
        raise NoCaptions(f'{path} should be a list such as [{{"image": "dog.jpg", "caption": "A dog."}}]')
    parts = {key: value for key, value in document.items() if isinstance(value, list | dict)}
    lists = {key: v for key, v in parts.items() if isinstance(v, list) and v and isinstance(v[0], dict)}
    splits = [key for key in parts if key.lower() in SPLIT_WORDS]
    keyed_by_image = [part for part in parts.values() if isinstance(part, dict) and any(map(is_image, part))]
    has_image_keys = any(map(is_image, document))
    has_equal_parts = len(parts) == len(document) and len(set(map(len, parts.values()))) == 1

    if len(splits) > 1:  # {"train": ..., "test": ...}
        for split in splits:
            for place, record in _objects(path, parts[split]):
                yield f"{split}, {place}", record | {"split": split} if isinstance(record, dict) else record
    elif "annotations" in lists:  # COCO's format without "images"
        yield from _objects(path, lists["annotations"])
    elif lists and not has_image_keys and (len(lists) == 1 or len(lists) < len(document)):
        # {"version": 1, "data": [record, ...]}
        with_images = [each for each in lists.values() if _image_values(flatten(each[0]))]
        yield from _objects(path, [record for each in with_images or lists.values() for record in each])
    elif len(keyed_by_image) == 1:  # {"version": 1, "data": {"dog.jpg": ...}}
        yield from _objects(path, keyed_by_image[0])
    elif has_equal_parts and is_header(list(parts), Reading()):  # {"image": [...], "caption": [...]}
        columns = [part.values() if isinstance(part, dict) else part for part in parts.values()]
        lines = zip(*columns, strict=True)
        yield from _objects(path, [dict(zip(parts, cells, strict=True)) for cells in lines])
    else:  # {"dog.jpg": its captions, or one or more records}
        for name, value in document.items():
            for inner in value if name in lists else [value]:
                yield repr(name), {"image": name} | (inner if isinstance(inner, dict) else {"value": inner})


def _flat_records(path: Path, objects: Iterable[tuple[str, Any]]) -> Records:
    records: Records = []
    for place, found in objects:
        if isinstance(found, list) and all(isinstance(turn, dict) for turn in found):
            found = {"messages": found}
        elif isinstance(found, list):
            found = {f"column {number}": cell for number, cell in enumerate(found, 1)}
        if not isinstance(found, dict):
            error = InputError if records else NoCaptions
            raise error(
                f"{path}, {place}: expected an object with an image and a caption, not {str(found)[:60]}"
            )
        record = flatten(found)
        if any(value is not None for value in record.values()):
            records.append((place, record))
    return records


def flatten(found: dict[str, Any], prefix: str = "") -> Record:
    """Return an object with its nested keys joined by dots.

    `{"a": {"b": 1}}` becomes `{"a.b": 1}`, and `{"a": [{"b": 1}, {"b": 2}]}` becomes `{"a.b": [1, 2]}`.
    """
    record: Record = {}
    for key, value in found.items():
        column = prefix + key.strip().lower()
        if isinstance(value, dict):
            record |= flatten(value, f"{column}.")
        elif isinstance(value, list) and value and all(isinstance(inner, dict) for inner in value):
            items = _flatten_items(value, column)
            names = dict.fromkeys(name for item in items for name in item)
            record |= {name: [item.get(name) for item in items] for name in names}
        else:
            record[column] = None if is_absent(value) or value == [] else value
    return record


def _flatten_items(items: list[dict[str, Any]], column: str) -> list[Record]:
    """Return the flattened items of a list, which may be the turns of a conversation.

    The user's turns keep only their images. The answers to follow-up questions, such as "Yes", get columns of
    their own, as in `messages.later.content`, so that they are not read as captions without asking.
    """
    records = []
    is_answered = is_follow_up = False
    for item in items:
        role = str(item.get("from", item.get("role"))).strip("<|>").lower()
        if role in _ASKING_ROLES:
            records.append(_images_in_question(item, f"{column}."))
            is_follow_up = is_answered
        else:
            records.append(flatten(item, f"{column}.later." if is_follow_up else f"{column}."))
            is_answered = True
    return records


def _images_in_question(turn: dict[str, Any], prefix: str) -> Record:
    """Return the images that the user's turn in a conversation names or holds."""
    record = flatten(turn, prefix)
    images = _image_values(record)
    tagged = [name for text in leaves(list(record.values())) for name in _IMAGE_TAG.findall(str(text))]
    return images | {f"{prefix}img": tagged} if tagged else images


def _image_values(record: Record) -> Record:
    """Return the part of a record that names or holds images."""
    images = {}
    for column, value in record.items():
        has_image_key = column.rpartition(".")[2] in ("image", "image_url", "url", "path")
        found = [
            leaf
            for leaf in leaves(value)
            if has_image_key or isinstance(leaf, Embedded) or is_image(plain_name(str(leaf)))
        ]
        if found:
            images[column] = found
    return images
