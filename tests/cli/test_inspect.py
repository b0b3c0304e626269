import argparse
import io
import json

import pytest
from data.dataset_folders import coco, lists, write
from PIL import Image

from topicap.cli import inspect, main
from topicap.data.fingerprint import fingerprint
from topicap.data.settings import DatasetSettings
from topicap.settings.files import read_configs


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
    summary = json.loads(printed("--json"))
    assert summary.pop("captions_from").endswith("captions_train2017.json")
    assert [sample["tokens"] for sample in summary.pop("samples")] == [["image", n] for n in "135"]
    assert summary == {
        "suggested_context_columns": [],
        "image_column": "file_name",
        "caption_columns": ["caption"],
        "encodings": ["ascii"],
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
    assert {"columns images in 'file_name'; captions in 'caption'", "encoding ascii", "image | 1"} <= set(
        lines
    )


def test_the_split_and_the_columns_are_those_of_the_run(tmp_path, capsys, monkeypatch):
    lines = [f"{write(tmp_path / f'set/{n}.jpg').name};Ein Hund läuft;A dog runs here\n" for n in range(80)]
    (tmp_path / "set/c.csv").write_bytes("".join(["Bild;de;en\n", *lines]).encode("cp850"))
    flags = ["--image-column", "Bild", "--caption-column", "de", "--encoding", "cp850"]
    assert main(["init", str(tmp_path / "project"), "--dataset", str(tmp_path / "set"), *flags]) == 0

    def agree(*options):
        capsys.readouterr()
        assert main(["inspect", str(tmp_path / "set"), "--quick", "--json", *options]) == 0
        shown = json.loads(capsys.readouterr().out)
        layers = [tmp_path / f"project/config/{name}.yaml" for name in ("config", "photos")]
        settings = DatasetSettings(**read_configs(*layers)["dataset"])
        planned = fingerprint(settings.path, settings.path, settings, tmp_path / "memory")
        assert shown["samples"][0]["caption"] == "Ein Hund läuft"
        return {split: counts["images"] for split, counts in shown["splits"].items()} == planned.counts

    assert agree(*flags)
    config = tmp_path / "project/config/photos.yaml"
    config.write_text(config.read_text().replace("val_share: 0.1", "val_share: 0.4"))
    assert not agree(*flags) and agree("--configfile", str(config))
    monkeypatch.chdir(tmp_path / "project")
    assert agree()


def test_an_unknown_encoding_is_refused(tmp_path, capsys):
    assert main(["inspect", str(tmp_path), "--encoding", "turkish"]) == 1
    assert "--encoding: turkish is not an encoding" in capsys.readouterr().err


def test_every_kind_of_problem_with_images_is_reported(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("topicap.data.images.MAX_PIXELS", 100)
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
        "images dropped, as a copy or a picture of their group is held out: 1 (a.png for again.bmp in test)",
        "splits with no images: 1 (train)",
        "caption columns that hold labels or single words: 1 (caption)",
        "unreadable images: 2 (cut.jpg: not an image in a known format, "
        "huge.png: 20 × 20 pixels are more than the limit of 100)",
    ]


def test_imported_features_need_no_image_files(tmp_path, capsys):
    write(tmp_path / "set/c.csv", "image,caption\n" + "".join(f"{n}.jpg,A dog runs\n" for n in range(30)))
    config = write(tmp_path / "mine.yaml", "features: {regions: {backbone: imported, files: features}}")

    def inspected(*options):
        assert main(["inspect", str(tmp_path / "set"), "--json", *options]) == 0
        shown = json.loads(capsys.readouterr().out)
        return sum(split["images"] for split in shown["splits"].values()), shown["problems"]

    assert inspected("--configfile", str(config)) == (30, [])
    assert inspected() == (0, ["missing images: 30 (0.jpg, 1.jpg, 10.jpg and 27 more)"])


def test_a_terminal_in_ascii_shows_other_letters_as_escapes(tmp_path, monkeypatch):
    write(tmp_path / "a.jpg")
    write(tmp_path / "c.csv", "image,caption\na.jpg,Un café au lait\n")
    terminal = io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True)
    monkeypatch.setattr("sys.stdout", terminal)
    assert main(["inspect", str(tmp_path), "--quick"]) == 0
    assert rb"Un caf\xe9 au lait" in terminal.buffer.getvalue()
