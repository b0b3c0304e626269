"""The sheet that `topicap caption --output` writes, and how it reads back."""

import csv
import json
import shutil

import pytest
from data.dataset_folders import workbook
from pairs import read_pairs
from PIL import Image

from topicap.cli import main
from topicap.cli.caption_sheet import Sheet
from topicap.data.formats import sheets
from topicap.data.read import read_dataset
from topicap.data.source import Reading
from topicap.inference.candidate import Candidate
from topicap.io.files import read_csv, write_csv

CAPTIONS = [
    "-5 degrees on the lake",
    "@anna with her dog",
    "=== on a road sign",
    "'Tis a snowy day",
    "'@home' on a door mat",
    "a plain brown dog",
]


@pytest.fixture
def images(tmp_path):
    paths = [tmp_path / f"photo{number}.png" for number in range(len(CAPTIONS))]
    for number, path in enumerate(paths):
        Image.new("RGB", (8, 8), (40 * number, 0, 0)).save(path)
    return paths


def write(path, captions, model="first", with_probability=False):
    """Do what one command does, given the captions that its model writes for each image."""
    sheet = Sheet(path)
    sheet.open_journal(model)
    for image, texts in captions.items():
        sheet.journal.add(image, [Candidate(text, 0.25, 0.5) for text in texts])
    return sheet.write(list(captions), with_probability)


def records_in(path):
    if path.suffix == ".csv":
        return read_csv(path)
    text = path.read_text(encoding="utf-8")
    return (
        json.loads(text) if path.suffix == ".json" else [json.loads(line) for line in text.split("\n")[:-1]]
    )


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl"])
def test_a_command_replaces_the_lines_of_its_own_images_and_keeps_all_others(tmp_path, images, suffix):
    path = tmp_path / f"captions.{suffix}"
    first, second, third = images[:3]
    write(path, {first: ["=one", "two\u2028\rlines"], second: ["three", "four"]}, with_probability=True)
    kept = records_in(path)[:2]
    first.unlink()

    assert write(path, {second: ["five"], third: ["six"]}, model="second") == (2, 1)
    assert records_in(path)[:2] == kept
    assert [record["caption"] for record in records_in(path)] == ["=one", "two\u2028\rlines", "five", "six"]


def test_a_sheet_written_by_two_commands_is_the_same_as_one_written_at_once(tmp_path, images):
    captions = {image: [text] for image, text in zip(images, CAPTIONS, strict=True)}
    write(tmp_path / "once.csv", captions)
    write(tmp_path / "twice.csv", {image: captions[image] for image in images[1::2]}, with_probability=True)
    write(tmp_path / "twice.csv", captions)
    assert (tmp_path / "twice.csv").read_bytes() == (tmp_path / "once.csv").read_bytes()


def test_an_image_has_its_lines_once_however_its_path_is_spelled(tmp_path, images):
    (tmp_path / "other").mkdir()
    write(tmp_path / "captions.csv", {images[0]: ["one"]})
    write(tmp_path / "captions.csv", {tmp_path / "other/.." / images[0].name: ["two"]})
    assert [record["caption"] for record in read_csv(tmp_path / "captions.csv")] == ["two"]


def test_a_deleted_sheet_starts_empty(tmp_path, images):
    write(tmp_path / "captions.csv", {images[0]: ["one"]})
    (tmp_path / "captions.csv").unlink()
    assert write(tmp_path / "captions.csv", {images[1]: ["two"]}) == (1, 0)


@pytest.fixture
def sheet(tmp_path, images):
    write(tmp_path / "captions.csv", {image: [text] for image, text in zip(images, CAPTIONS, strict=True)})
    assert main(["review", str(tmp_path), "--accept-all"]) == 0
    return tmp_path / "captions.csv"


def dataset_captions(folder):
    return [image.captions[0].text for image in read_dataset(folder).images]


def test_training_and_scoring_read_the_captions_without_the_formula_guard(sheet):
    assert ",'-5 degrees" in sheet.read_text(encoding="utf-8")
    assert dataset_captions(sheet.parent) == CAPTIONS
    copy = shutil.copy(sheet, sheet.with_name("copy.csv"))  # which has no journal
    assert read_pairs(copy, sheet) == (CAPTIONS, [[text] for text in CAPTIONS])


def test_the_guard_is_removed_after_a_person_has_deleted_the_confidence_column(sheet):
    sheet.write_bytes(sheet.read_bytes().replace(b",confidence", b"").replace(b",0.5", b""))
    assert dataset_captions(sheet.parent) == CAPTIONS


def test_the_guard_is_removed_from_a_sheet_that_was_saved_as_a_workbook(sheet):
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        workbook(sheet.with_name("saved.xlsx"), Captions=list(csv.reader(file)))
    records = sheets.read_workbook(sheet.with_name("saved.xlsx"), Reading())
    assert [record["caption"] for _, record in records] == CAPTIONS


def test_a_persons_own_sheet_keeps_every_apostrophe(tmp_path, images):
    captions = [f"'{text}" for text in CAPTIONS]
    lines = [f"{image.name},{text}\n" for image, text in zip(images, captions, strict=True)]
    (tmp_path / "captions.csv").write_text("image,caption\n" + "".join(lines))
    assert dataset_captions(tmp_path) == captions


@pytest.mark.parametrize("line_break", ["\r", "\n", "\r\n"])
def test_a_line_break_in_a_cell_does_not_start_a_row(tmp_path, line_break):
    path, text = tmp_path / "table.csv", f"a dog{line_break}=1+1{line_break}"
    write_csv(path, [{"image": "dog.jpg", "caption": text}])
    assert path.read_bytes().decode() == f'image,caption\ndog.jpg,"{text}"\n'
    assert read_csv(path) == [{"image": "dog.jpg", "caption": text}]
