"""The record of the pictures that a model was trained on, so that it is never scored on them.

It holds no caption and no picture. The only names in it are those of COCO's and Flickr's images.
"""

from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from topicap.data.captions import PUBLISHED
from topicap.data.dataset import Dataset
from topicap.data.images import digest_in_key
from topicap.data.pictures import connected, file_keys, find_copies
from topicap.io.errors import InputError
from topicap.io.parquet import open_parquet, write_parquet

FORMAT = 1
FILE = "trained_on.parquet"


class Picture(NamedTuple):
    """The three ways to recognise a picture. Each is empty where it is not known."""

    key: str
    signature: str
    published_id: str  # used where there is no image file, as with imported features


UNKNOWN = Picture("", "", "unknown")  # in a record, it stands for any pictures that could not be traced


def published_id(dataset_name: str, image_id: int | str) -> str:
    """Return a global id such as `coco/42` for an image of COCO or Flickr, and "" for any other image."""
    if dataset_name not in PUBLISHED:
        return ""
    return f"coco/{image_id}" if dataset_name == "coco" else f"flickr/{image_id}"


def write_trained_on(folder: Path, pictures: Iterable[Picture]) -> None:
    records = sorted(set(pictures))
    columns = {
        name: pa.array([record[at] for record in records], pa.string())
        for at, name in enumerate(Picture._fields)
    }
    write_parquet(folder / FILE, [pa.table(columns)], FORMAT)


def read_trained_on(folder: Path) -> list[Picture]:
    with open_parquet(folder / FILE, FORMAT) as file:
        return [Picture(**record) for record in file.read().to_pylist()]


def pictures_of(dataset: Dataset, memory: Path | None) -> dict[int | str, Picture]:
    """Return each image's picture by the image's id, whether or not its file is there."""
    keys = file_keys(dataset.root, [image.file for image in dataset.images], memory)
    pairs = [*zip(dataset.images, keys, strict=True), *((image, "") for image in dataset.missing)]
    return {
        image.id: Picture(key, image.signature, published_id(dataset.name, image.id)) for image, key in pairs
    }


def images_seen_by(models: Sequence[Path], dataset: Dataset, memory: Path | None) -> set[int | str]:
    """Return the ids of the dataset's images that any of these model folders was trained on."""
    seen = []
    for folder in models:
        if not (folder / "model.json").is_file():
            raise InputError(f"dataset.keep_in_training: {folder} is not a model folder.")
        if not (folder / FILE).is_file():
            raise InputError(
                f"dataset.keep_in_training: {folder} has no {FILE}, which lists the pictures that a model "
                "was trained on. Run that model's project with this version of topicap, and copy the model "
                "again from its results/models/ or results/earlier/."
            )
        seen += read_trained_on(folder)
    pictures = pictures_of(dataset, memory)
    return set(compress(pictures, among(list(pictures.values()), seen)))


def among(pictures: Sequence[Picture], seen: Sequence[Picture]) -> list[bool]:
    """Return, for each of `pictures`, whether it or a copy of it is in `seen`."""
    keys = {digest_in_key(picture.key) for picture in seen} - {""}
    ids = {picture.published_id for picture in seen} - {""}
    found = [digest_in_key(picture.key) in keys or picture.published_id in ids for picture in pictures]
    signatures = [picture.signature for picture in (*pictures, *seen)]
    for group in connected(len(signatures), find_copies(signatures)):
        if group[-1] >= len(pictures):
            for index in group:
                if index < len(pictures):
                    found[index] = True
    return found
