import argparse
import json

import pytest
from data.dataset_folders import coco, lists
from PIL import Image

from topicap.cli import inspect, main


@pytest.fixture
def printed(tmp_path, capsys):
    root = coco(tmp_path / "coco", train2017=[1, 2, 3], val2017=[4, 5])
    (root / "val2017/000000000005.jpg").unlink()
    splits = lists(tmp_path / "lists", train=[1, 2], val=[3], test=[4, 5])

    def run(*options):
        parser = argparse.ArgumentParser()
        inspect.add_arguments(parser)
        assert inspect.run(parser.parse_args([str(root), "--splits", str(splits), "--quick", *options])) == 0
        return capsys.readouterr().out

    return run


def test_json(printed):
    assert json.loads(printed("--json")) == {
        "name": "coco",
        "split": "lists",
        "splits": {
            "train": {"images": 2, "captions": 2},
            "val": {"images": 1, "captions": 1},
            "test": {"images": 1, "captions": 1},
        },
        "problems": ["missing images: 1 (val2017/000000000005.jpg)"],
    }


def test_text(printed):
    lines = [" ".join(line.split()) for line in printed().splitlines()]
    assert {"split lists", "train 2 2", "missing images: 1 (val2017/000000000005.jpg)"} <= set(lines)


def test_every_kind_of_problem_with_images_is_reported(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("topicap.data.images.MOST_PIXELS", 100)
    Image.new("RGB", (8, 8), "red").save(tmp_path / "a.png")
    Image.new("RGB", (8, 8), "red").save(tmp_path / "again.bmp")
    Image.new("RGB", (8, 8), "blue").save(tmp_path / "b.png")
    Image.new("RGB", (20, 20)).save(tmp_path / "huge.png")
    (tmp_path / "cut.jpg").write_text("not a picture")
    rows = ["a.png,Red,train", "again.bmp,Red,test", "b.png,Blue,val", "b.png,,val", "gone.jpg,Lost,train"]
    (tmp_path / "c.csv").write_text(
        "\n".join(["image,caption,split", *rows, "cut.jpg,Cut,val", "huge.png,Big,val"])
    )
    assert main(["inspect", str(tmp_path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["problems"] == [
        "missing images: 1 (gone.jpg)",
        "empty captions left out: 1 (b.png)",
        "unreadable images: 2 (cut.jpg: not an image in a known format, "
        "huge.png: 20 × 20 pixels are more than the limit of 100)",
        "the same picture in two splits: 1 (a.png in train = again.bmp in test)",
    ]
