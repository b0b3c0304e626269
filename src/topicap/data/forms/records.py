"""JSON, JSON Lines and Parquet files of captions, as a header and rows."""

from pathlib import Path
from typing import Any

from topicap.data.forms.sheets import Table
from topicap.io.errors import InputError
from topicap.io.text import parse_json, read_text


def read_json_lines(path: Path) -> Table:
    text = read_text(path)
    if text.lstrip().startswith("["):  # one JSON list, under this suffix
        return from_json(path, parse_json(text, path))
    lines = ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())
    return _table(path, [(f"line {number}", parse_json(line, path, number)) for number, line in lines])


def from_json(path: Path, document: Any) -> Table:
    """A list of objects, perhaps under one key, or `{file name: captions}`."""
    if isinstance(document, dict):
        lists = [
            value
            for value in document.values()
            if isinstance(value, list) and value and isinstance(value[0], dict)
        ]
        if len(lists) != 1:
            inner = (
                (name, value if isinstance(value, dict) else {"caption": value})
                for name, value in document.items()
            )
            return _table(path, [(repr(name), {"image": name} | record) for name, record in inner])
        (document,) = lists
    if not isinstance(document, list):
        raise InputError(f'{path} should be a list such as [{{"image": "dog.jpg", "caption": "A dog."}}]')
    return _table(path, [(f"entry {number}", record) for number, record in enumerate(document, 1)])


def read_parquet(path: Path) -> Table:
    import pyarrow as pa  # here, as planning should not wait for it
    import pyarrow.parquet as pq

    try:
        records: list[dict[str, Any]] = []
        for batch in pq.ParquetFile(path).iter_batches(256):
            records += batch.to_pylist()
            if any(isinstance(cell, dict) and cell.get("bytes") for cell in records[-1].values()):
                raise InputError(f"{path} holds the pictures themselves. Save them as files, and name those.")
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error
    return _table(path, [(f"row {number}", record) for number, record in enumerate(records, 1)])


def _table(path: Path, records: list[tuple[str, Any]]) -> Table:
    for place, record in records:
        if not isinstance(record, dict):
            raise InputError(
                f"{path}, {place}: expected an object with an image and a caption, not {str(record)[:60]}"
            )
    tidy = [
        (place, {key.strip().lower(): value for key, value in record.items()}) for place, record in records
    ]
    header = list(dict.fromkeys(key for _, record in tidy for key in record))
    return Table(
        header,
        [(place, [record.get(key) for key in header]) for place, record in tidy if any(record.values())],
    )
