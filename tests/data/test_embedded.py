"""Parquet files with the pictures inside."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from configs import config
from PIL import Image

from topicap.data.fingerprint import read_with_keys
from topicap.data.images import open_image
from topicap.data.read import read_dataset
from topicap.data.settings import DatasetSettings
from topicap.io.digests import file_digests

CELLS = {
    "bytes": lambda content: content,
    "named": lambda content: {"bytes": content, "path": "same.png"},
    "in a list": lambda content: [{"bytes": content, "path": None}],
}


def picture(grey):
    Image.new("L", (4, 4), grey).save(saved := io.BytesIO(), "PNG")
    return saved.getvalue()


def write_shard(path, greys, cell=CELLS["named"]):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.table(
        {"text": [f"Grey number {n}" for n in greys], "image": [cell(picture(n)) for n in greys]}
    )
    pq.write_table(table, path, row_group_size=2)


def greys(dataset):
    return {open_image(dataset.root / image.file).getpixel((0, 0))[0]: image for image in dataset.images}


@pytest.mark.parametrize("cell", CELLS)
def test_each_picture_has_its_captions_and_a_repeated_one_is_one_image(tmp_path, cell):
    write_shard(tmp_path / "all.parquet", [10, 20, 30, 10, 40], CELLS[cell])
    found = {grey: [c.text for c in image.captions] for grey, image in greys(read_dataset(tmp_path)).items()}
    assert found == {grey: [f"Grey number {grey}"] * (1 + (grey == 10)) for grey in (10, 20, 30, 40)}


@pytest.mark.parametrize("name", ["data/{}-0000{}-of-00002.parquet", "{}/000{}.parquet"])
def test_shards_make_one_dataset_with_their_split(tmp_path, name):
    shards = [("train", 0), ("train", 1), ("validation", 0), ("test", 0)]
    for grey, shard in enumerate(shards):
        write_shard(tmp_path / name.format(*shard), [grey])
    found = {grey: image.split for grey, image in greys(read_dataset(tmp_path)).items()}
    assert found == {0: "train", 1: "train", 2: "val", 3: "test"}


def test_a_picture_has_the_key_that_its_file_would_have(tmp_path):
    write_shard(tmp_path / "set/all.parquet", [7])
    (tmp_path / "a.png").write_bytes(picture(7))
    _, keys = read_with_keys(tmp_path / "set", DatasetSettings(**config()["dataset"]), tmp_path / "memory")
    assert keys == file_digests(tmp_path, ["a.png"], tmp_path / "memory")
