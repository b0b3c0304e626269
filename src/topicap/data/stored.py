"""The one Parquet form that every later stage reads: a row an image, with its captions."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from topicap.data.dataset import Dataset, Split
from topicap.files import atomic, check_format

FORMAT = 1
FILE = "dataset.parquet"


@dataclass(frozen=True)
class Example:
    id: int | str
    file: str
    key: str  # in a feature store
    texts: list[str]
    tokens: list[list[str]]


def write_dataset(folder: Path, dataset: Dataset, keys: list[str]) -> None:
    images = dataset.images
    table = pa.table(
        {
            "id": [image.id for image in images],
            "file": [image.file for image in images],
            "key": keys,
            "split": [image.split for image in images],
            "texts": pa.array([[c.text for c in image.captions] for image in images], pa.list_(pa.string())),
            "tokens": pa.array(
                [[c.tokens for c in image.captions] for image in images], pa.list_(pa.list_(pa.string()))
            ),
        },
        metadata={"format": str(FORMAT), "name": dataset.name, "split_name": dataset.split_name},
    )
    with atomic(folder / FILE) as scratch:
        pq.write_table(table, scratch)


def _read(folder: Path, columns: list[str]) -> pa.Table:
    with pq.ParquetFile(folder / FILE) as file:
        check_format(
            folder / FILE, (file.schema_arrow.metadata or {}).get(b"format", b"none").decode(), FORMAT
        )
        return file.read(columns)


def read_split(folder: Path, split: Split) -> list[Example]:
    """The split's images that have a caption."""
    table = _read(folder, ["id", "file", "key", "split", "texts", "tokens"])
    members = pa.array([found == split for found in table["split"].to_pylist()])
    return [Example(**row) for row in table.filter(members).drop_columns("split").to_pylist() if row["texts"]]


def read_files(folder: Path) -> list[tuple[str, str]]:
    """The key and the file of every image."""
    table = _read(folder, ["key", "file"])
    return list(zip(table["key"].to_pylist(), table["file"].to_pylist(), strict=True))
