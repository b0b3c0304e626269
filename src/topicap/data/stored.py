"""The Parquet file from which all later stages read a dataset. It has one record for each image."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from topicap.data.captions import PUBLISHED
from topicap.data.dataset import Dataset, Image, Split
from topicap.data.trained_on import Picture, published_id
from topicap.io.parquet import open_parquet, write_parquet
from topicap.text.words import Language

FORMAT = 1
FILE = "dataset.parquet"


@dataclass(frozen=True)
class Example:
    place: int  # its index among the split's captioned images, which is also the order of topic posteriors
    id: int | str
    file: str
    key: str  # its key in a feature store, or "" if the file is missing
    texts: list[str]
    tokens: list[list[str]]
    language: Language = field(default_factory=Language)  # the whole dataset's
    facts: str = ""  # the values of `dataset.context_columns`


class Identity(NamedTuple):
    """The names under which a feature file may list an image."""

    id: int | str
    file: str
    imgid: int | None


def with_missing(dataset: Dataset, keys: list[str]) -> list[tuple[Image, str]]:
    """Return every image with its key, in an order that does not depend on which files are present."""
    pairs = [*zip(dataset.images, keys, strict=True), *((image, "") for image in dataset.missing)]
    return sorted(pairs, key=lambda pair: (isinstance(pair[0].id, str), pair[0].id))


def write_dataset(folder: Path, dataset: Dataset, found_keys: list[str]) -> None:
    """Write the Parquet file. Missing images keep their captions, for the stages that read only text."""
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
    if any(image.facts for image in images):
        table = table.append_column("facts", pa.array([image.facts for image in images]))
    language = json.dumps(asdict(dataset.language))
    write_parquet(
        folder / FILE, [table], FORMAT, name=dataset.name, split_name=dataset.split_name, language=language
    )


def read_language(folder: Path) -> Language:
    """Return the dataset's language. topicap 0.1 stored none, so there it is detected from all captions."""
    with open_parquet(folder / FILE, FORMAT) as file:
        metadata = file.schema_arrow.metadata
        if b"language" in metadata:
            return Language(**json.loads(metadata[b"language"]))
        texts = pc.list_flatten(file.read(["texts"])["texts"]).to_pylist()
    return Language.detect(texts, published=metadata[b"name"].decode() in PUBLISHED)


def _read(folder: Path, columns: list[str]) -> pa.Table:
    with open_parquet(folder / FILE, FORMAT) as file:
        return file.read(columns)


def read_split(folder: Path, split: Split) -> list[Example]:
    """Return the split's images that have a caption."""
    table = _read(
        folder, ["id", "file", "key", "split", "texts", "tokens", "facts"]
    )  # the facts are optional
    members = table.filter(pc.field("split") == split).drop_columns("split")
    captioned = (record for record in members.to_pylist() if record["texts"])
    language = read_language(folder)
    return [Example(place, **record, language=language) for place, record in enumerate(captioned)]


def read_pictures(folder: Path, split: Split) -> list[tuple[str, Picture]]:
    """Return the file name and the picture of each captioned image in the split."""
    with open_parquet(folder / FILE, FORMAT) as file:
        name = file.schema_arrow.metadata[b"name"].decode()
        table = file.read(["id", "file", "key", "signature", "split", "texts"])  # the signature is optional
    members = table.filter((pc.field("split") == split) & (pc.list_value_length(pc.field("texts")) > 0))
    return [
        (
            record["file"],
            Picture(record["key"], record.get("signature", ""), published_id(name, record["id"])),
        )
        for record in members.drop_columns("texts").to_pylist()
    ]


def read_identities(folder: Path) -> list[Identity]:
    """Return the names of every captioned image, whether or not its file is present."""
    table = _read(folder, ["id", "file", "imgid", "texts"])
    captioned = table.filter(pc.greater(pc.list_value_length(table["texts"]), 0)).drop_columns("texts")
    return [Identity(**record) for record in captioned.to_pylist()]


def read_files(folder: Path) -> list[tuple[str, str]]:
    """Return the key and the path of every image whose file is present."""
    table = _read(folder, ["key", "file"])
    return [(record["key"], record["file"]) for record in table.to_pylist() if record["key"]]
