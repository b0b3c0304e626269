"""Caption, review, train and caption the rest: what counts as a training caption at each point."""

import json
import shutil
from pathlib import Path

import pytest
from data.dataset_folders import workbook, write
from review.review_folders import DRAFTS, Tab, draft, drafted_folder, edit_text, for_training, pictures

from topicap.cli import main
from topicap.data.read import read_dataset
from topicap.inference.candidate import Candidate
from topicap.io.errors import InputError
from topicap.io.files import read_csv, write_csv

LATER = {name: [Candidate(f"the second model's {name[0]} thing", 0.5, 0.7)] for name in DRAFTS}


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl"])
def test_only_reviewed_captions_train_and_only_the_rest_are_captioned_again(tmp_path, suffix):
    sheet = tmp_path / f"captions.{suffix}"
    draft(sheet, pictures(tmp_path, DRAFTS))
    assert for_training(tmp_path) == {}
    assert "drafts left out" in " ".join(read_dataset(tmp_path).problems)

    Tab(tmp_path).accept("a.jpg")
    edit_text(sheet, "a blue boat", "a green canoe")
    reviewed = {"a.jpg": ["a red ball on grass"], "d.jpg": ["a green canoe on a lake"]}
    assert for_training(tmp_path) == for_training(sheet) == reviewed

    assert draft(sheet, tmp_path, LATER, "second") == ["b.jpg", "c.jpg"]
    assert for_training(tmp_path) == reviewed
    assert Tab(tmp_path).caption("c.jpg")["flaw"] == ""
    assert main(["review", str(tmp_path), "--accept-all"]) == 0
    assert for_training(tmp_path) == reviewed | {
        name: [LATER[name][0].caption] for name in ("b.jpg", "c.jpg")
    }


def test_sorting_and_saving_as_a_workbook_release_no_draft(tmp_path):
    lines = read_csv(drafted_folder(tmp_path) / "captions.csv")[::-1]
    lines[0]["caption"], lines[1]["reviewed"], lines[2]["reviewed"] = "my own boat", "x", "no"
    for file in tmp_path.glob("*captions.csv*"):
        file.unlink()
    workbook(tmp_path / "saved.xlsx", Sheet=[list(lines[0]), *(list(line.values()) for line in lines)])
    assert for_training(tmp_path) == {"c.jpg": ["a tired dog and…"], "d.jpg": ["my own boat"]}


def test_a_sheet_elsewhere_holds_relative_paths_and_moves_with_its_pictures(tmp_path):
    draft(tmp_path / "one/project/captions.csv", pictures(tmp_path / "one/photos", DRAFTS))
    sheet = Path(shutil.move(tmp_path / "one", tmp_path / "two"), "project/captions.csv")
    assert [line["image"] for line in read_csv(sheet)] == [f"../photos/{name}" for name in DRAFTS]
    tab = Tab(sheet)
    assert tab.picture(tab.caption("../photos/a.jpg")["key"]).mimetype == "image/jpeg"
    tab.accept("../photos/a.jpg")
    assert list(for_training(sheet).values()) == [["a red ball on grass"]]


def test_one_of_several_candidates_becomes_the_only_caption(tmp_path):
    tab = Tab(drafted_folder(tmp_path, count=2))
    assert len(read_csv(tmp_path / "captions.csv")) == 6 and len(tab.captions()) == 4
    assert tab.caption("a.jpg")["candidates"] == ["a red ball on grass", "a ball on a lawn"]
    tab.accept("a.jpg", "a ball on a lawn")
    assert main(["review", str(tmp_path), "--accept-all"]) == 0
    captions = for_training(tmp_path)
    assert (captions["a.jpg"], captions["b.jpg"]) == (["a ball on a lawn"], ["a red kite in the sky"])


def test_a_replacement_accepts_no_draft_and_survives_the_same_command(tmp_path):
    tab = Tab(drafted_folder(tmp_path))
    tab.accept("a.jpg")
    assert tab.post("replace", search="RED", whole_words=True, replacement=r"\1 pink")["count"] == 2
    draft(tmp_path / "captions.csv", tmp_path)
    assert for_training(tmp_path) == {"a.jpg": [r"a \1 pink ball on grass"]}
    assert [tab.caption(name)["text"] for name in ("b.jpg", "c.jpg")] == [
        r"a \1 pink kite in the sky",
        "a tired dog and…",
    ]


@pytest.mark.parametrize("form", ["table", "txt", "json", "xmp"])
def test_drafts_for_new_pictures_add_to_the_captions_that_the_folder_had(tmp_path, form):
    pictures(tmp_path, ["old.jpg", *DRAFTS])
    table = write(tmp_path / "mine.csv", "image,caption\nold.jpg,an old brown barn\n")
    if form == "json":
        write(tmp_path / "old.json", {"caption": "an old brown barn"})
    elif form != "table":
        assert main(["export", str(table), "--to", form]) == 0
    if form != "table":
        table.unlink()
    old = {"old.jpg": ["an old brown barn"]}
    draft(tmp_path / "drafts.csv", tmp_path)
    assert for_training(tmp_path) == old
    assert main(["review", str(tmp_path), "--accept-all"]) == 0
    assert for_training(tmp_path) == old | {name: [drafts[0].caption] for name, drafts in DRAFTS.items()}


def test_drafts_for_pictures_that_have_a_caption_already_are_left_out(tmp_path):
    write(drafted_folder(tmp_path) / "a.txt", "my own ball")
    assert main(["review", str(tmp_path), "--accept-all"]) == 0
    assert for_training(tmp_path)["a.jpg"] == ["my own ball"] and len(for_training(tmp_path)) == 4


def test_a_picture_that_is_added_to_a_sheet_with_a_split_is_for_training(tmp_path):
    lines = [{"image": f"{s}.jpg", "caption": f"a {s} picture", "split": s} for s in ("train", "val", "test")]
    write_csv(pictures(tmp_path, ["train.jpg", "val.jpg", "test.jpg", *DRAFTS]) / "captions.csv", lines)
    with pytest.raises(InputError, match="exists already"):
        draft(tmp_path / "captions.csv", tmp_path)
    Tab(tmp_path).accept("a.jpg", "my own ball")
    assert draft(tmp_path / "captions.csv", tmp_path) == ["b.jpg", "c.jpg", "d.jpg"]
    Tab(tmp_path).accept("b.jpg")
    splits = {image.file: image.split for image in read_dataset(tmp_path).images}
    assert splits == dict.fromkeys(["a.jpg", "b.jpg", "train.jpg"], "train") | {
        "val.jpg": "val",
        "test.jpg": "test",
    }


SHOP = (
    "Spring catalogue\r\n"
    "sku;photo;price;alt\r\n"
    '007;a.jpg;"1,50";\r\n'
    "008;b.jpg;=2*3;Our own kite, in red\r\n"
    "009;a.jpg;2;\r\n"
)


def fill(folder, copy, original="shop.csv", drafts=DRAFTS, **options):
    return draft(copy, folder, drafts, original=folder / original, fill_column="alt", **options)


def test_a_column_is_filled_in_a_copy_that_keeps_all_else(tmp_path):
    (pictures(tmp_path, DRAFTS) / "shop.csv").write_bytes(SHOP.encode())
    copy = tmp_path / "filled.csv"
    assert fill(tmp_path, copy, count=2) == ["a.jpg"]
    lines = copy.read_bytes().decode().split("\r\n")
    mark = lines[2].rpartition(";")[2]
    assert lines == [
        "Spring catalogue",
        "sku;photo;price;alt;alt_confidence;alt_reviewed;alt_draft_hash",
        f"007;a.jpg;1,50;a red ball on grass;0.9;;{mark}",
        "008;b.jpg;=2*3;Our own kite, in red;;;",
        f"009;a.jpg;2;a red ball on grass;0.9;;{mark}",
        "",
    ]
    assert (tmp_path / "shop.csv").read_bytes() == SHOP.encode()
    assert for_training(tmp_path) == {"b.jpg": ["Our own kite, in red"]}

    tab = Tab(tmp_path)
    assert tab.caption("a.jpg")["candidates"] == ["a red ball on grass", "a ball on a lawn"]
    tab.accept("a.jpg", "Our ball, in red")
    fill(tmp_path, copy, drafts=LATER, model="second")
    assert [c["text"] for c in tab.captions(search="a.jpg")] == [
        LATER["a.jpg"][0].caption,
        "Our ball, in red",
    ]

    edit_text(tmp_path / "shop.csv", "007", "006")
    with pytest.raises(InputError, match=r"shop\.csv has changed since"):
        fill(tmp_path, copy)
    with pytest.raises(InputError, match="fills a copy"):
        fill(tmp_path, tmp_path / "shop.csv")


def test_a_workbooks_copy_in_another_folder_gets_a_new_column_and_finds_its_pictures(tmp_path):
    shop = pictures(tmp_path / "shop", DRAFTS)
    workbook(shop / "shop.xlsx", Products=[["SKU", "Photo"], [7, "a.jpg"], [8, "b.jpg"]])
    fill(shop, tmp_path / "out/filled.csv", "shop.xlsx")
    lines = read_csv(tmp_path / "out/filled.csv")
    assert [(line["SKU"], line["Photo"], line["alt"]) for line in lines] == [
        ("7", "a.jpg", "a red ball on grass"),
        ("8", "b.jpg", "a red kite in the sky"),
    ]
    assert main(["export", str(tmp_path / "out/filled.csv"), "--to", "txt", "--accept-all"]) == 0
    assert (shop / "b.txt").read_text() == "a red kite in the sky\n"


def test_a_json_copy_keeps_its_other_values(tmp_path):
    write(pictures(tmp_path, DRAFTS) / "shop.json", [{"File": "a.jpg", "sizes": [1, 2], "more": {"x": None}}])
    fill(tmp_path, tmp_path / "filled.json", "shop.json")
    (line,) = json.loads((tmp_path / "filled.json").read_text())
    assert (line["sizes"], line["more"], line["alt"]) == ([1, 2], {"x": None}, "a red ball on grass")


def test_captioning_into_a_filled_copy_keeps_every_product_that_shares_a_picture(tmp_path):
    original = write(pictures(tmp_path, DRAFTS) / "shop.csv", "sku,image\n1,a.jpg\n2,a.jpg\n")
    draft(tmp_path / "filled.csv", tmp_path, original=original, fill_column="caption")
    draft(tmp_path / "filled.csv", tmp_path, {"a.jpg": LATER["a.jpg"]}, "second")
    lines = [(line["sku"], line["caption"]) for line in read_csv(tmp_path / "filled.csv")]
    assert lines == [(sku, LATER["a.jpg"][0].caption) for sku in "12"]
