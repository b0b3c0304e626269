"""The one Parquet form that every later stage reads: a row an image, with its captions."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from topicap.data.dataset import Dataset, Image, Split
from topicap.data.trained_on import Picture, published_id
from topicap.io.parquet import open_parquet, write_parquet

FORMAT = 1
FILE = "dataset.parquet"


@dataclass(frozen=True)
class Example:
    place: int  # among its split's captioned images, which is how topic posteriors are ordered
    id: int | str
    file: str
    key: str  # in a feature store; empty if the file is missing
    texts: list[str]
    tokens: list[list[str]]


class Identity(NamedTuple):
    """The names by which a file of features may know an image."""

    id: int | str
    file: str
    imgid: int | None


def with_missing(dataset: Dataset, keys: list[str]) -> list[tuple[Image, str]]:
    """Every image with its key, in an order that does not depend on which files are there."""
    pairs = [*zip(dataset.images, keys, strict=True), *((image, "") for image in dataset.missing)]
    return sorted(pairs, key=lambda pair: (isinstance(pair[0].id, str), pair[0].id))


def write_dataset(folder: Path, dataset: Dataset, found_keys: list[str]) -> None:
    """Missing images keep their captions, so the stages that read text alone need no image."""
    images, keys = zip(*with_missing(dataset, found_keys), strict=True)
    table = pa.table(
        {
            "id": [image.id for image in images],
            "file": [image.file for image in images],
            "imgid": pa.array([image.imgid for image in images], pa.int64()),
            "key": keys,
            "signature": [image.signature for image in images],
            "split": [image.split for image in images],
            "texts": pa.array([[c.text for c in image.captions] for image in images], pa.list_(pa.string())),
            "tokens": pa.array(
                [[c.tokens for c in image.captions] for image in images], pa.list_(pa.list_(pa.string()))
            ),
        },
    )
    write_parquet(folder / FILE, [table], FORMAT, name=dataset.name, split_name=dataset.split_name)


def _read(folder: Path, columns: list[str]) -> pa.Table:
    with open_parquet(folder / FILE, FORMAT) as file:
        return file.read(columns)


def read_split(folder: Path, split: Split) -> list[Example]:
    """The split's images that have a caption."""
    table = _read(folder, ["id", "file", "key", "split", "texts", "tokens"])
    members = table.filter(pc.field("split") == split).drop_columns("split")
    captioned = (row for row in members.to_pylist() if row["texts"])
    return [Example(place, **row) for place, row in enumerate(captioned)]


def read_pictures(folder: Path, split: Split) -> list[tuple[str, Picture]]:
    """Return the file name and the picture of each captioned image in the split."""
    with open_parquet(folder / FILE, FORMAT) as file:
        name = file.schema_arrow.metadata[b"name"].decode()
        table = file.read(["id", "file", "key", "signature", "split", "texts"])  # the signature is optional
    members = table.filter((pc.field("split") == split) & (pc.list_value_length(pc.field("texts")) > 0))
    return [
        (row["file"], Picture(row["key"], row.get("signature", ""), published_id(name, row["id"])))
        for row in members.drop_columns("texts").to_pylist()
    ]


def read_identities(folder: Path) -> list[Identity]:
    """Of every captioned image, whether its file is there or not."""
    table = _read(folder, ["id", "file", "imgid", "texts"])
    captioned = table.filter(pc.greater(pc.list_value_length(table["texts"]), 0)).drop_columns("texts")
    return [Identity(**row) for row in captioned.to_pylist()]


def read_files(folder: Path) -> list[tuple[str, str]]:
    """The key and the file of every image that is there."""
    table = _read(folder, ["key", "file"])
    return [(row["key"], row["file"]) for row in table.to_pylist() if row["key"]]
