import argparse
import json

import pytest
from data.dataset_folders import coco, lists

from topicap.commands import inspect


@pytest.fixture
def printed(tmp_path, capsys):
    root = coco(tmp_path / "coco", train2017=[1, 2, 3], val2017=[4, 5])
    (root / "val2017/000000000005.jpg").unlink()
    splits = lists(tmp_path / "lists", train=[1, 2], val=[3], test=[4, 5])

    def run(*options):
        parser = argparse.ArgumentParser()
        inspect.add_arguments(parser)
        assert inspect.run(parser.parse_args([str(root), "--splits", str(splits), *options])) == 0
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
