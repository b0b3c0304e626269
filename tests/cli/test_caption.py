"""`topicap caption` and `topicap.load`, with model folders copied elsewhere."""

import json
import pickle
import shutil

import pytest
import torch
from configs import make, nested, result, tiny_plan
from PIL import Image

import topicap
from topicap.cli import main
from topicap.data.read import read_dataset
from topicap.data.scenes import write_scenes
from topicap.inference.captions_file import read_captions
from topicap.io.files import read_csv
from topicap.pipeline.stages.captions import add_captions
from topicap.pipeline.stages.scenes import add_scenes


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    return tiny_plan(tmp_path_factory.mktemp("caption"))


@pytest.fixture
def photos(plan, tmp_path):
    """The last three test scenes, 52 to 54."""
    (tmp_path / "photos/more").mkdir(parents=True)
    files = sorted(make(plan, add_scenes(plan)).glob("val2014/*.jpg"))[-3:]
    return [
        shutil.copy(file, tmp_path / place)
        for file, place in zip(files, ("photos", "photos", "photos/more"), strict=True)
    ]


def copied(plan, row, tmp_path):
    return str(shutil.copytree(result(plan, f"models/{row}"), tmp_path / "model"))


@pytest.mark.parametrize("row", ["aoanet-xe", "updown-clta-sae-scst", "aoanet-clta-sae-xe", "t-oe-att-xe"])
def test_a_folder_gives_cocos_results_and_pictures_of_attention(plan, photos, tmp_path, capsys, row):
    model, stored = (
        copied(plan, row, tmp_path),
        read_captions(make(plan, add_captions(plan, plan.row(row), 1))),
    )
    (tmp_path / "photos/bad.jpg").write_text("no picture")
    (tmp_path / "photos/notes.txt").write_text("not asked for")
    capsys.readouterr()
    assert (
        main(["caption", model, str(tmp_path / "photos"), "--json", "--attention", str(tmp_path / "seen")])
        == 1
    )
    printed = capsys.readouterr()
    assert json.loads(printed.out) == [{"image_id": n, "caption": stored[n]} for n in (52, 53, 54)]
    assert "bad.jpg: not an image" in printed.err and "notes" not in printed.err
    assert [Image.open(path).format for path in (tmp_path / "seen").iterdir()] == ["PNG"] * 3


def test_a_model_without_attention_captions_and_says_that_it_draws_nothing(plan, photos, tmp_path, capsys):
    model = copied(plan, "topic-xe", tmp_path)
    assert main(["caption", model, photos[0], "--beam", "3"]) == 0
    assert capsys.readouterr().out.startswith(f"{photos[0]}\t")
    assert main(["caption", model, photos[0], "--attention", str(tmp_path)]) == 1
    assert "no attention to draw" in capsys.readouterr().err


def test_python_captions_paths_and_images_and_unpickles_nothing(plan, photos, tmp_path, monkeypatch):
    folder, stored = (
        copied(plan, "aoanet-xe", tmp_path),
        read_captions(make(plan, add_captions(plan, plan.row("aoanet-xe"), 1))),
    )
    for module, name in ((pickle, "load"), (pickle, "loads"), (pickle, "Unpickler"), (torch, "load")):
        monkeypatch.setattr(module, name, None)
    model = topicap.load(folder)
    assert model.caption([photos[0], Image.open(photos[1])]) == [stored[52], stored[53]]
    assert (model.caption(photos[2]), model.caption([])) == (stored[54], [])
    with pytest.raises(topicap.InputError, match=r"absent\.jpg"):
        model.caption([photos[0], "absent.jpg"])


@pytest.mark.parametrize(
    ("letters", "count"), [("абвгдежзийклмнопрстуфхцчшщ", 1), ("कखगघङचछजझञटठडढणतथदधनपफबभमय", 20)]
)
def test_any_script_and_any_number_of_captions_train_and_score(tmp_path, letters, count):
    write_scenes(tmp_path / "data", {"train": 40, "val": 6, "test": 8}, seed=0)
    images, script = (
        read_dataset(tmp_path / "data").images,
        str.maketrans("abcdefghijklmnopqrstuvwxyz", letters),
    )
    shutil.rmtree(tmp_path / "data/annotations")
    for image in images:
        lines = [" ".join(caption.tokens).translate(script) for caption in image.captions * 20][:count]
        (tmp_path / "data" / image.file).with_suffix(".txt").write_text("\n".join(lines), encoding="utf-8")
    dataset = {"path": str(tmp_path / "data"), "val_share": 0.2, "test_share": 0.2}
    plan = tiny_plan(
        tmp_path, {"dataset": dataset, "rows": ["aoanet-scst"]}, nested("recipes.aoanet.xe.epochs", 12)
    )
    (row,) = read_csv(result(plan, "table2.csv"))
    assert float(row["bleu1"]) > 10 and float(row["cider"]) > 0
    assert set(
        topicap.load(result(plan, "models/aoanet-scst")).caption(tmp_path / "data" / images[0].file)
    ) <= {*letters, " "}
