"""JSON, JSON Lines and Parquet files of captions, as plain records."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from topicap.data.embedded import Embedded, with_addresses
from topicap.data.formats.choice import Record, is_header
from topicap.data.formats.fields import is_absent
from topicap.data.names import is_image
from topicap.data.source import SPLIT_WORDS, Reading
from topicap.io.errors import InputError
from topicap.io.text import parse_json

Records = list[tuple[str, Record]]  # each after its place, such as "line 7"
_ASKING = ("human", "user", "system")  # the turns of a conversation that describe nothing


def from_json_lines(path: Path, text: str) -> Records:
    lines = ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())
    return _plain(path, ((f"line {number}", parse_json(line, path, number)) for number, line in lines))


def from_json(path: Path, document: Any) -> Records:
    return _plain(path, _objects(path, document))


def read_parquet(path: Path) -> Records:
    import pyarrow as pa  # here, as planning should not wait for it
    import pyarrow.parquet as pq

    seen: dict[bytes, Embedded] = {}
    try:
        found = (record for batch in pq.ParquetFile(path).iter_batches(64) for record in batch.to_pylist())
        return _plain(
            path, ((f"record {n + 1}", with_addresses(r, path, n, seen)) for n, r in enumerate(found))
        )
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error


def _objects(path: Path, document: Any) -> Iterator[tuple[str, Any]]:
    """A list of objects, perhaps under a key or under each split; columns; or `{image: its captions}`."""
    if isinstance(document, list):
        yield from ((f"entry {number}", record) for number, record in enumerate(document, 1))
        return
    if not isinstance(document, dict):
        raise InputError(f'{path} should be a list such as [{{"image": "dog.jpg", "caption": "A dog."}}]')
    parts = {key: value for key, value in document.items() if isinstance(value, list | dict)}
    lists = {key: v for key, v in parts.items() if isinstance(v, list) and v and isinstance(v[0], dict)}
    if len(splits := [key for key in parts if key.lower() in SPLIT_WORDS]) > 1:
        for split in splits:
            for place, record in _objects(path, parts[split]):
                yield f"{split}, {place}", record | {"split": split} if isinstance(record, dict) else record
    elif (
        lists
        and not any(map(is_image, document))
        and (len(lists) == 1 or len(lists) < len(document) or "annotations" in lists)
    ):
        main = lists.get("annotations") or max(lists.values(), key=len)
        alike = (each for each in lists.values() if each[0].keys() == main[0].keys())
        yield from _objects(path, [record for each in alike for record in each])
    elif len(by_name := [p for p in parts.values() if isinstance(p, dict) and any(map(is_image, p))]) == 1:
        yield from _objects(path, by_name[0])
    elif (
        len(parts) == len(document)
        and is_header(list(parts), Reading())
        and len(set(map(len, parts.values()))) == 1
    ):
        columns = [part.values() if isinstance(part, dict) else part for part in parts.values()]
        yield from _objects(
            path, [dict(zip(parts, cells, strict=True)) for cells in zip(*columns, strict=True)]
        )
    else:
        for name, value in document.items():
            for inner in value if name in lists else [value]:
                yield repr(name), {"image": name} | (inner if isinstance(inner, dict) else {"value": inner})


def _plain(path: Path, objects: Iterable[tuple[str, Any]]) -> Records:
    records = []
    for place, found in objects:
        if not isinstance(found, dict):
            raise InputError(
                f"{path}, {place}: expected an object with an image and a caption, not {str(found)[:60]}"
            )
        record = _flat(found)
        if any(value is not None for value in record.values()):
            records.append((place, record))
    return records


def _flat(found: dict[str, Any], prefix: str = "") -> Record:
    """`{"a": {"b": 1}}` has the column `a.b`, and `{"a": [{"b": 1}, {"b": 2}]}` has a list in it."""
    record: Record = {}
    for key, value in found.items():
        column = prefix + key.strip().lower()
        if isinstance(value, dict):
            record |= _flat(value, f"{column}.")
        elif isinstance(value, list) and value and all(isinstance(inner, dict) for inner in value):
            told = [_flat(v, f"{column}.") for v in value if v.get("from", v.get("role")) not in _ASKING]
            record |= {
                name: [inner.get(name) for inner in told]
                for name in dict.fromkeys(n for i in told for n in i)
            }
        else:
            record[column] = None if is_absent(value) or value == [] else value
    return record
