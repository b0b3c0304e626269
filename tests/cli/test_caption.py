"""`topicap caption` and `topicap.load`, with model folders copied elsewhere."""

import json
import os
import pickle
import re
import shutil
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from coco_scenes import write_scenes
from configs import make, nested, result, tiny_plan, trained
from PIL import Image

import topicap
from topicap.cli import main
from topicap.data.read import read_dataset
from topicap.inference.captions_file import read_captions
from topicap.inference.photo_captioner import PhotoCaptioner
from topicap.io.files import read_csv
from topicap.pipeline.stages.captions import add_captions
from topicap.pipeline.stages.scenes import add_scenes


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    return tiny_plan(tmp_path_factory.mktemp("caption"))


@pytest.fixture
def photos(plan, tmp_path):
    """The last three test scenes, 52 to 54, under the names that COCO would give them."""
    (tmp_path / "photos/more").mkdir(parents=True)
    files = sorted(make(plan, add_scenes(plan)).glob("test/*.jpg"))[-3:]
    return [
        str(shutil.copy(file, tmp_path / place / f"COCO_val2014_{number:012}.jpg"))
        for file, number, place in zip(files, (52, 53, 54), ("photos", "photos", "photos/more"), strict=True)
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


def test_odd_names_give_a_line_each_and_an_unwritable_picture_loses_no_caption(
    plan, photos, tmp_path, capsys
):
    (odd := tmp_path / "odd").mkdir()
    for photo, name in zip(photos, ["two\nlines\t.jpg", "é" * 124 + ".jpg", "blocked.jpg"], strict=True):
        shutil.copy(photo, odd / name)
    (tmp_path / "seen/blocked.jpg.attention.png").mkdir(parents=True)
    model = copied(plan, "aoanet-xe", tmp_path)
    capsys.readouterr()
    assert main(["caption", model, str(odd), "--attention", str(tmp_path / "seen")]) == 1
    printed = capsys.readouterr()
    assert [line.count("\t") for line in printed.out.splitlines()] == [1, 1, 1]
    assert "blocked.jpg.attention.png cannot be written" in printed.err
    assert sum(path.is_file() for path in (tmp_path / "seen").iterdir()) == 2


def _zero_the_end(path):
    path.write_bytes(path.read_bytes()[:-1000] + bytes(1000))


def _replacing(old, new):
    return lambda path: path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("weights.safetensors", _zero_the_end, "weights.safetensors is missing or damaged"),
        ("backbone/*.safetensors", _zero_the_end, "backbone/.* is missing or damaged"),
        ("backbone/*.safetensors", Path.unlink, "backbone/.* is missing or damaged"),
        ("model.json", _replacing('"multi-head"', '"bilinear"'), "a newer topicap.*attention"),
        ("model.json", _replacing('"decoder"', '"later": 1, "decoder"'), "a newer topicap.*later"),
        ("vocabulary.json", _replacing('"words"', '"wrods"'), "damaged.*words"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused(plan, tmp_path, file, damage, message):
    folder = Path(copied(plan, "aoanet-xe", tmp_path))
    damage(next(folder.glob(file)))
    with pytest.raises(topicap.InputError, match=message):
        topicap.load(folder)


def test_the_weights_can_be_read_by_whoever_can_read_the_rest(plan):
    umask = os.umask(0o027)
    try:
        folder = result(plan, "models/aoanet-xe")
    finally:
        os.umask(umask)
    assert {path.stat().st_mode & 0o777 for path in folder.rglob("*.safetensors")} == {0o640}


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


@pytest.mark.filterwarnings("ignore:Glyph")  # where no font with Chinese characters is installed
def test_chinese_captions_in_parquet_with_the_pictures_train_and_are_written_without_spaces(tmp_path):
    write_scenes(tmp_path / "scenes", {"train": 30, "val": 6, "test": 6}, seed=0)
    scenes = read_dataset(tmp_path / "scenes")
    spare = cycle(re.findall("..", "红色蓝色绿色黄色圆形方形三角星星左边右边上面下面旁边一个两个背景"))
    words = defaultdict(spare.__next__)
    texts = ["".join(words[word] for word in image.captions[0].tokens) + "。" for image in scenes.images]
    pictures = [(scenes.root / image.file).read_bytes() for image in scenes.images]
    (tmp_path / "data").mkdir()
    pq.write_table(pa.table({"image": pictures, "text": texts}), tmp_path / "data/all.parquet")
    dataset = {"path": str(tmp_path / "data"), "val_share": 0.2, "test_share": 0.2}
    plan = tiny_plan(
        tmp_path, {"dataset": dataset, "rows": ["aoanet-xe"]}, nested("recipes.aoanet.xe.epochs", 12)
    )
    (row,) = read_csv(result(plan, "table2.csv"))
    assert float(row["bleu1"]) > 10 and "split into words by ICU" in row["notes"]
    assert float(read_csv(trained(plan, "aoanet-xe") / "curve.csv")[-1]["val_cider"]) > 0
    model, photo = str(result(plan, "models/aoanet-xe")), scenes.root / scenes.images[0].file
    assert len(caption := topicap.load(model).caption(photo)) > 2 and " " not in caption
    assert main(["caption", model, str(photo), "--attention", str(tmp_path / "seen")]) == 0
    assert "<h1>" in result(plan, "report.html").read_text()


def test_several_captions_come_with_their_probabilities_and_the_search_has_flags(
    plan, photos, tmp_path, capsys
):
    folder = copied(plan, "aoanet-xe", tmp_path)
    model = topicap.load(folder)
    capsys.readouterr()
    assert main(["caption", folder, photos[0], "--count", "3", "--no-repeat-ngram", "1"]) == 0
    lines = [line.split("\t") for line in capsys.readouterr().out.splitlines()]
    found = model.candidates(photos[0], 3, no_repeat_ngram=1)
    assert lines == [[photos[0], one.caption, f"{one.probability:.4g}"] for one in found] and len(lines) == 3
    assert all(len(set(one.caption.split())) == len(one.caption.split()) for one in found)
    assert 1 > found[0].confidence > found[0].probability > found[1].probability > found[2].probability
    assert (
        model.caption(photos, top_p=1, seed=1)
        == model.caption(photos, top_p=1, seed=1)
        != model.caption(photos, top_p=1)
    )
    assert main(["caption", folder, photos[0], "--top-p", "2"]) == 1
    assert "top_p: it should be less than or equal to 1" in capsys.readouterr().err
    with pytest.raises(topicap.InputError, match="top: there is no such option"):
        model.caption(photos, top=3)


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl"])
def test_an_accepted_sheet_is_a_dataset_and_is_never_overwritten_once_corrected(
    plan, photos, tmp_path, capsys, suffix
):
    model, sheet = copied(plan, "aoanet-xe", tmp_path), tmp_path / f"photos/captions.{suffix}"
    Path(photos[0]).rename(tmp_path / "photos/=é, 1.jpg")
    command = ["caption", model, str(sheet.parent), "--output", str(sheet)]
    assert main(command) == main(command) == 0 and "confidence" in sheet.read_text()
    assert not read_dataset(sheet.parent).images
    assert main(["review", str(sheet.parent), "--accept-all"]) == 0
    images = read_dataset(sheet.parent, val_share=0.3, test_share=0.3).images
    assert len(images) == 3
    for image in images:
        assert [caption.text for caption in image.captions] == [
            topicap.load(model).caption(sheet.parent / image.file)
        ]

    sheet.write_text(corrected := sheet.read_text().replace(images[0].captions[0].text, "My own words."))
    (other := tmp_path / f"theirs.{suffix}").write_text("mine")
    capsys.readouterr()
    assert (main(command), main([*command[:-1], str(other)])) == (0, 1)
    assert (sheet.read_text(), other.read_text()) == (corrected, "mine")
    assert re.search("reviewed by a person: 3(.|\n)*exists already", capsys.readouterr().err)


def test_a_column_is_filled_in_a_copy_of_the_users_sheet(plan, photos, tmp_path, capsys):
    model, original = copied(plan, "aoanet-xe", tmp_path), tmp_path / "photos/shop.csv"
    original.write_text(f"sku,photo,alt\n1,{Path(photos[0]).name},\n2,{Path(photos[1]).name},Our words\n")
    command = ["caption", model, str(original), "--fill-column", "alt"]
    assert main(command) == 1 and "--output" in capsys.readouterr().err
    assert main([*command, "--output", str(tmp_path / "filled.csv")]) == 0
    assert [(line["sku"], line["alt"]) for line in read_csv(tmp_path / "filled.csv")] == [
        ("1", topicap.load(model).caption(photos[0])),
        ("2", "Our words"),
    ]


def test_a_sheet_goes_on_after_an_interruption(plan, photos, tmp_path, monkeypatch):
    sheet, asked, each = tmp_path / "captions.csv", [], PhotoCaptioner.each
    command = [
        "caption",
        copied(plan, "aoanet-xe", tmp_path),
        str(tmp_path / "photos"),
        "--output",
        str(sheet),
    ]

    def interrupted(model, images, *more):
        asked.append(len(images))
        yield from islice(each(model, images, *more), 2)
        if len(images) > 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(PhotoCaptioner, "each", interrupted)
    assert main(command) == 130 and len(read_csv(sheet)) == 2
    with (tmp_path / ".captions.csv.journal").open("a") as journal:
        journal.write('\n{"format": 1, "ima')
    assert main(command) == 0 and asked == [3, 1]
    assert [tmp_path / row["image"] for row in read_csv(sheet)] == list(map(Path, photos))


def test_a_second_folder_is_added_to_the_sheet(plan, photos, tmp_path, capsys):
    model, sheet = copied(plan, "aoanet-xe", tmp_path), tmp_path / "captions.csv"
    assert main(["caption", model, *photos[:2], "--output", str(sheet)]) == 0
    first = read_csv(sheet)
    assert main(["caption", model, str(tmp_path / "photos/more"), "--output", str(sheet), "--beam", "1"]) == 0
    assert read_csv(sheet)[:2] == first
    assert [tmp_path / row["image"] for row in read_csv(sheet)] == list(map(Path, photos))
    assert "1 of the 1 images. It keeps the earlier captions of 2 more." in capsys.readouterr().err


def test_an_image_gets_the_same_samples_whichever_images_are_captioned_with_it(plan, photos, tmp_path):
    folder, sampling = copied(plan, "aoanet-xe", tmp_path), {"top_p": 1, "temperature": 3}
    model = topicap.load(folder)
    together = model.caption(photos, **sampling)
    assert len(set(together)) == 3
    assert model.caption([photos[2], Image.open(photos[0])], **sampling) == [together[2], together[0]]

    command = [
        "caption",
        folder,
        "--top-p",
        "1",
        "--temperature",
        "3",
        "--output",
        str(tmp_path / "sheet.csv"),
    ]
    for images in (photos[1:], photos):
        assert main([*command[:2], *images, *command[2:]]) == 0
    assert [row["caption"] for row in read_csv(tmp_path / "sheet.csv")] == together
