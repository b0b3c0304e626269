"""Parquet files with a format version. This is apart from `files.py` because pyarrow is slow to import."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from topicap.io.errors import InputError
from topicap.io.files import atomic, check_format


def write_parquet(path: Path, parts: Iterable[pa.Table], version: int, **metadata: str) -> None:
    """Write the tables into one file, atomically. With a generator, only one is in memory at a time."""
    parts = iter(parts)
    first = next(parts)
    schema = first.schema.with_metadata({"format": str(version), **metadata})
    with atomic(path) as temporary, pq.ParquetWriter(temporary, schema) as writer:
        for part in chain([first], parts):
            writer.write_table(part)


def open_parquet(path: Path, version: int) -> pq.ParquetFile:
    """Open a file that `write_parquet` wrote, after checking its format version."""
    try:
        file = pq.ParquetFile(path)
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"{path} cannot be read ({error}). Delete its folder to build it again.") from error
    check_format(path, (file.schema_arrow.metadata or {}).get(b"format", b"none").decode(), version)
    return file
