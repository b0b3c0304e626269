"""Reading pictures that are stored inside a Parquet file, as Hugging Face stores them.

Each has an address that looks like a path, `train.parquet/000017-0/dog.jpg`: the file, the record, the
picture's place in that record, and its own name if it has one. It can be used in place of a file's path.
"""

import hashlib
import re
from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate, count
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

from topicap.data.names import posix

_ADDRESS = re.compile(r"(?i)(.+\.parquet)/(\d{6,})-(\d+)(?:/[^/]+)?")
_one_reader = Lock()  # without it, several threads would load the same row group


class Embedded(NamedTuple):
    address: Path


def _content(value: Any) -> bytes | None:
    content = value.get("bytes") if isinstance(value, dict) else value
    return content if isinstance(content, bytes) and content else None


def with_addresses(record: dict[str, Any], file: Path, number: int, seen: dict[bytes, Embedded]) -> Any:
    """Return the record with an address in place of each picture. Equal pictures get the same address."""
    places = count()

    def replace(value: Any) -> Any:
        content = _content(value)
        if content:
            name = posix(value.get("path") or "").rpartition("/")[2] if isinstance(value, dict) else ""
            address = file / f"{number:06}-{next(places)}" / name.strip(".")
            return seen.setdefault(hashlib.sha256(content).digest(), Embedded(address))
        if isinstance(value, dict):
            return {key: replace(inner) for key, inner in value.items()}
        return [replace(inner) for inner in value] if isinstance(value, list) else value

    return {key: replace(value) for key, value in record.items()}


def is_embedded(path: Path | str) -> bool:
    address = _ADDRESS.fullmatch(str(path))
    return address is not None and Path(address[1]).is_file()


def holds_pictures(file: Path) -> bool:
    import pyarrow as pa  # imported here to keep planning fast
    import pyarrow.parquet as pq

    try:
        return "binary" in " ".join(map(str, pq.read_schema(file).types))
    except (OSError, pa.ArrowException):
        return False


def read_embedded(path: Path) -> bytes:
    """Return a picture's bytes. Reading in address order is fastest, as whole row groups are loaded."""
    name, number, place = _ADDRESS.findall(str(path))[0]
    changed = Path(name).stat().st_mtime_ns
    with _one_reader:
        starts = _group_starts(name, changed)
        group = bisect_right(starts, int(number)) - 1
        (record,) = _group(name, changed, group).slice(int(number) - starts[group], 1).to_pylist()
    return _contents(list(record.values()))[int(place)]


def _contents(value: Any) -> list[bytes]:
    content = _content(value)
    if content:
        return [content]
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return [content for each in inner for content in _contents(each)]


@lru_cache(maxsize=2)
def _group_starts(name: str, changed: int) -> list[int]:
    import pyarrow.parquet as pq

    metadata = pq.read_metadata(name)
    return [0, *accumulate(metadata.row_group(n).num_rows for n in range(metadata.num_row_groups))]


@lru_cache(maxsize=2)
def _group(name: str, changed: int, group: int) -> Any:
    import pyarrow.parquet as pq

    return pq.ParquetFile(name).read_row_group(group)
