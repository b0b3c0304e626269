"""A user's own captions, in every form and saved in the ways that people save them."""

import json
import os
import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data.dataset_folders import flickr, splits_of, workbook, write

from topicap.data.read import read_dataset
from topicap.io.errors import InputError

PAIRS = [("a.jpg", "A dog, running."), ("a.jpg", 'A "café"; open'), ("b é.png", "Two cats")]
EXPECTED = {"images/a.jpg": ["A dog, running.", 'A "café"; open'], "images/b é.png": ["Two cats"]}
COMMAS = 'image,caption\na.jpg,"A dog, running."\na.jpg,"A ""café""; open"\nb é.png,Two cats\n'
SEMICOLONS = 'image;caption\na.jpg;A dog, running.\na.jpg;"A ""café""; open"\nb é.png;Two cats\n'
TABS = "image\tcaption\n" + "".join(f"{name}\t{text}\n" for name, text in PAIRS)
RECORDS = [{"file_name": name, "text": text} for name, text in PAIRS]
BY_NAME = {name.removeprefix("images/"): texts for name, texts in EXPECTED.items()}


@pytest.fixture
def root(tmp_path):
    for name in EXPECTED:
        write(tmp_path / "set" / name)
    return tmp_path / "set"


def captions(path):
    return {image.file: [caption.text for caption in image.captions] for image in read_dataset(path).images}


SAVED = {
    "commas": ("captions.csv", COMMAS),
    "kaggle's flickr8k": ("captions.txt", COMMAS),
    "semicolons": ("Fotos.CSV", SEMICOLONS),
    "tabs": ("captions.tsv", TABS),
    "bom and crlf": ("captions.csv", SEMICOLONS.replace("\n", "\r\n").encode("utf-8-sig")),
    "windows": ("captions.csv", SEMICOLONS.encode("cp1252")),
    "utf-16": ("captions.txt", TABS.encode("utf-16")),
    "title": ("captions.csv", "Our photos, 2024;\n;\n" + SEMICOLONS),
    "sep line": ("captions.csv", "sep=;\n" + SEMICOLONS),
    "empty rows": ("captions.csv", SEMICOLONS.replace("\n", ";;\n;;\n\n")),
    "letter case": ("captions.csv", COMMAS.replace("image,caption", " File Name , CAPTION")),
    "other language": ("captions.csv", "Urlaub\n" + SEMICOLONS.replace("image;caption", "Bild;Beschreibung")),
    "no header": ("captions.csv", SEMICOLONS.partition("\n")[2]),
    "header twice": ("captions.csv", COMMAS.replace("b é", "image,caption\nb é")),
    "index column": ("captions.tsv", "\t" + TABS.replace("\n", "\n0\t").removesuffix("0\t")),
    "no suffixes": ("captions.csv", COMMAS.replace(".jpg", "").replace(".png", "")),
    "accents apart": ("captions.csv", COMMAS.replace("b é", unicodedata.normalize("NFD", "b é"))),
    "windows paths": (
        "captions.csv",
        COMMAS.replace("\na.", "\nC:\\me\\images\\a.").replace("\nb", "\nimages\\b"),
    ),
    "paths from above": ("captions.csv", COMMAS.replace("\na.", "\nset/images/a.")),
    "a column each": (
        "captions.tsv",
        'caption 1\tcaption 2\timage\nA dog, running.\tA "café"; open\ta.jpg\nTwo cats\t\tb é.png\n',
    ),
    "printed lists": (
        "captions.tsv",
        "image\tcaptions\n" + "".join(f"{n}\t{t}\n" for n, t in BY_NAME.items()),
    ),
    "kaggle's flickr30k": (
        "results.csv",
        "image_name| comment_number| comment\n"
        'a.jpg| 0| A dog, running.\na.jpg| 1| A "café"; open\nb é.png| 4   Two cats\n',
    ),
    "json lines": ("images/metadata.jsonl", "".join(json.dumps(record) + "\n\n" for record in RECORDS)),
    "json lines as .json": ("captions.json", "\n".join(map(json.dumps, RECORDS))),
    "json list as .jsonl": ("captions.jsonl", json.dumps(RECORDS, indent=2)),
    "json list": ("captions.json", json.dumps(RECORDS, indent=2).encode("utf-16")),
    "json under a key": ("captions.json", json.dumps({"version": 1, "data": RECORDS})),
    "json by name": ("captions.json", json.dumps(BY_NAME)),
    "json by name under a key": ("captions.json", json.dumps({"version": 1, "data": BY_NAME})),
    "json in parts": ("captions.json", json.dumps({"version": 1, "one": RECORDS[:1], "two": RECORDS[1:]})),
    "json by column": ("captions.json", json.dumps({key: [r[key] for r in RECORDS] for key in RECORDS[0]})),
    "nested": (
        "export.json",
        json.dumps([{"image": {"path": n, "width": 8}, "labels": {"caption": t}} for n, t in PAIRS]),
    ),
    "conversations": (
        "talk.json",
        json.dumps(
            [
                {
                    "image": n,
                    "conversations": [
                        {"from": "human", "value": "What is here?"},
                        {"from": "gpt", "value": t},
                    ],
                }
                for n, t in PAIRS
            ]
        ),
    ),
    "numbered as in a token file": ("captions.csv", COMMAS.replace(".jpg,", ".jpg#0,")),
    "web addresses": (
        "captions.csv",
        COMMAS.replace("a.jpg", "https://example.org/1/a.jpg?size=2").replace(
            "b é", "http://example.org/b%20%C3%A9"
        ),
    ),
    "label studio": ("captions.csv", COMMAS.replace("\na.", "\n/data/upload/3/00c0ffee-a.")),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_table_reads_as_the_clean_one(root, how):
    name, content = SAVED[how]
    (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    for path in (root, root / name):
        found = captions(path)
        assert {f"images/{file.removeprefix('images/')}": texts for file, texts in found.items()} == EXPECTED


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lines.txt", "".join(f"{name}: {text}\n" for name, text in PAIRS)),
        ("lines.txt", "".join(f"{name} {text}\n" for name, text in PAIRS)),
        ("lines.txt", "".join(f"{name[:-4]}\t{text}\n" for name, text in PAIRS)),
        ("german.txt", "".join(f"{name}#de#{n} {text}\n" for n, (name, text) in enumerate(PAIRS))),
        ("sheet.csv", SEMICOLONS.replace("image;caption", "Nr;Satz").replace(".jpg", "").replace(".png", "")),
        ("lines.jsonl", "\n".join(json.dumps({"key": name[:-4], "caption": text}) for name, text in PAIRS)),
    ],
    ids=[
        "colons",
        "spaces",
        "no suffix or header",
        "token file",
        "no suffix or known header",
        "no suffix in json",
    ],
)
def test_captions_with_no_usual_header_separator_or_suffix(root, name, content):
    write(root / name, content)
    write(root / "README.txt", "Our pictures.\nTaken in May.\na.jpg is the best one.\n")
    assert captions(root) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Żółty kot śpi na łóżku"),
        ("cp1251", "Большая собака бежит по траве"),
        ("cp1254", "Küçük çocuk bahçede koşuyor"),
        ("mac-roman", "Zwei Männer überqueren die Straße"),
        ("gb18030", "两个孩子在海边玩耍"),
    ],
)
def test_a_code_page_is_found_and_reported_as_a_guess(root, encoding, text):
    (root / "c.csv").write_bytes(f"image;caption\r\na.jpg;{text}\r\nb.jpg;{text}\r\n".encode(encoding))
    found, told = read_dataset(root), read_dataset(root, encoding=encoding)
    assert found.images == told.images and found.images[0].captions[0].text == text
    assert "encoding is a guess" in found.problems[-1] and found.problems[:-1] == told.problems


def test_the_given_encoding_is_never_overruled(root):
    (root / "c.csv").write_bytes(SEMICOLONS.encode("cp1252"))
    assert "cafй" in read_dataset(root, encoding="cp1251").images[0].captions[1].text
    with pytest.raises(InputError, match=r"c\.csv, line 3: .* not in utf-8"):
        read_dataset(root, encoding="utf-8")


def test_a_workbook_with_a_title_and_a_sheet_of_notes(root):
    table = [
        ["Our photographs"],
        [],
        ["No.", "Image", "Caption"],
        *([n, *pair] for n, pair in enumerate(PAIRS)),
    ]
    workbook(root / "c.xlsx", Notes=[["Taken in May", "by us"]], Captions=table)
    assert captions(root) == EXPECTED


def test_worksheets_named_after_splits_and_names_that_are_numbers(tmp_path):
    sheets = {split: [["image", "caption"], [n, "A dog"]] for n, split in enumerate(["train", "val", "test"])}
    workbook(tmp_path / "c.xlsx", **sheets)
    for n in range(3):
        write(tmp_path / f"{n}.jpg")
    assert splits_of(read_dataset(tmp_path)) == {"0": "train", "1": "val", "2": "test"}


def test_a_workbooks_export_is_read_in_its_place(root):
    lines = [[name, text] for name, texts in EXPECTED.items() for text in texts]
    workbook(root / "c.xlsx", Sheet=[["image", "caption"], *reversed(lines)])
    write(root / "c.csv", COMMAS)
    assert captions(root) == EXPECTED


@pytest.mark.parametrize("name", ["c.xlsx", "corrected.xlsx"])
@pytest.mark.parametrize("change", ["edited", "deleted"])
def test_a_workbook_that_disagrees_with_the_sheet_stops_the_run(root, name, change):
    first, *lines = [[name, text] for name, texts in EXPECTED.items() for text in texts]
    lines += [[first[0], "A corrected caption"]] if change == "edited" else []
    workbook(root / name, Sheet=[["image", "caption"], *lines])
    write(root / "c.csv", COMMAS)
    with pytest.raises(InputError, match=f"c.csv and {name}. They disagree about 1 of the images"):
        read_dataset(root)
    assert read_dataset(root / name).chosen.origin.name == name


def test_a_workbook_with_a_bad_row_is_not_passed_over(root):
    lines = [["image", "caption"], ["a.jpg", "A corrected caption"], ["", "Checked up to here"]]
    workbook(root / "corrected.xlsx", Sheet=lines)
    write(root / "c.csv", COMMAS)
    with pytest.raises(InputError, match=r"(?s)both c\.csv and corrected\.xlsx.*A corrected caption"):
        read_dataset(root)


def test_an_unreadable_workbook_stops_the_run_only_if_it_was_saved_after_its_export(root):
    sheet, book = write(root / "c.csv", COMMAS), write(root / "c.numbers", "PK")
    os.utime(book, (0, 0))
    assert captions(root) == EXPECTED
    os.utime(sheet, (0, 0))
    book.touch()
    with pytest.raises(InputError, match=r"c\.numbers was saved after c\.csv"):
        read_dataset(root)


@pytest.mark.parametrize("empty", ["NA", "null", "NaN", "#N/A", "None", None, float("nan")])
def test_a_missing_value_is_an_empty_caption(root, empty):
    write(root / "c.json", [*RECORDS[:2], {"file_name": "b é.png", "text": empty}])
    assert captions(root) == EXPECTED | {"images/b é.png": []}
    assert "empty captions left out: 1 (b é.png)" in read_dataset(root).problems


@pytest.mark.parametrize("form", ["coco", "records", "nested"])
def test_flagged_captions_are_counted_and_left_out(root, form):
    said = [{"caption": "A dog", "is_rejected": False}, {"caption": "qwerty", "is_rejected": True}]
    said.append({"caption": "Too dark to tell", "is_precanned": True})
    documents = {
        "coco": {
            "images": [{"id": 1, "file_name": "a.jpg"}],
            "annotations": [s | {"image_id": 1} for s in said],
        },
        "records": [each | {"image": "a.jpg"} for each in said],
        "nested": [{"image": "a.jpg", "said": said}],
    }
    write(root / "c.json", documents[form])
    assert captions(root) == {"images/a.jpg": ["A dog"]}
    assert any("flagged as rejected or precanned: 2" in line for line in read_dataset(root).problems)


def test_parquet(root):
    pq.write_table(
        pa.table({"image": list(BY_NAME), "captions": list(BY_NAME.values())}), root / "data.parquet"
    )
    assert captions(root) == EXPECTED


def test_a_text_file_that_two_images_share_is_reported(root):
    write(root / "images/a.png")
    write(root / "images/a.txt", "A dog runs")
    assert "text files that caption several images: 1 (images/a.txt)" in read_dataset(root).problems


def test_the_caption_of_an_image_called_test_is_no_split_list(tmp_path):
    write(tmp_path / "test.jpg")
    write(tmp_path / "test.txt", "A dog runs")
    assert captions(tmp_path) == {"test.jpg": ["A dog runs"]}


@pytest.mark.parametrize("suffix", ["txt", "caption"])
def test_a_text_file_beside_each_image(root, suffix):
    write(root / f"images/a.{suffix}", "\n".join(EXPECTED["images/a.jpg"]) + "\n\n")
    write(root / f"images/b é.png.{suffix}", "Two cats")
    write(root / "images/gone.txt", "A lost photograph")
    assert captions(root) == EXPECTED
    assert "text files with no image: 1 (images/gone.txt)" in read_dataset(root).problems


def test_cocos_format_under_any_name(root):
    images = [{"id": n, "file_name": name} for n, name in enumerate(BY_NAME)]
    annotations = [{"image_id": n, "caption": t} for n, texts in enumerate(BY_NAME.values()) for t in texts]
    write(root / "labels.json", {"images": images, "annotations": annotations})
    assert captions(root) == EXPECTED


def test_no_row_is_taken_for_a_header(root):
    write(root / "images/x, y.jpg")
    write(root / "captions.csv", "x, y.jpg;A bird\n" + SEMICOLONS.partition("\n")[2])
    assert captions(root) == EXPECTED | {"images/x, y.jpg": ["A bird"]}


def test_a_tab_separated_caption_may_open_with_a_quote(root):
    write(root / "captions.tsv", 'image\tcaption\na.jpg\t"Stop" it says\nb é.png\t"Go\n')
    assert list(captions(root).values()) == [['"Stop" it says'], ['"Go']]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.csv", "image,caption\na.jpg,A dog, running\n", "line 2: 3 cells, and the header has 2"),
        (
            "c.csv",
            'image,caption\na.jpg,"A dog\nb é.png,Two cats\nb é.png,Cats"\n',
            "line 2: a quote is not closed",
        ),
        ("c.csv", 'image,caption\n"a.jpg,""A dog, wet"""\n', "line 2: expected a file's name and a caption"),
        (
            "c.csv",
            "Bild;Titel;Notiz\na.jpg;Ein Hund rennt;Sehr gut getroffen\n",
            "could be in any of Titel, Notiz",
        ),
        ("c.csv", "image,text,description\na.jpg,A dog,Wet\n", "could be in any of text, description"),
        ("c.csv", "a.jpg,A brown dog, running\n", "could be in any of column 2, column 3"),
        ("c.csv", "image,caption,split\na.jpg,A dog,later\n", "line 2: the split is 'later'"),
        ("c.csv", "image,caption,split\na.jpg,A dog,val\na.jpg,Wet,test\n", "a.jpg is in two splits"),
        ("c.csv", "image,caption\n", "has a header and no lines below it"),
        ("c.csv", "image,caption\na.jpg," + "long " * 50_000, "line 2: a cell is far too long"),
        ("c.csv", "", "is empty"),
        ("c.xlsx", "PK", "cannot be read as a workbook"),
        ("c.numbers", "PK", "Export it as an Excel workbook"),
        ("c.parquet", "PAR1", "cannot be read as Parquet"),
        ("c.jsonl", '{"image": "a.jpg", "text": "A dog"}\n{"image": "b', "line 2, .*not valid JSON"),
        ("c.jsonl", '{"image": "a.jpg", "text": 7}', "line 1: a caption should be text, not 7"),
        ("c.json", '{"a.jpg": "A dog", "a.jpg": "Wet"}', 'has "a.jpg" twice'),
        ("c.json", '{"a.jpg": "A dog", "b": ' + "[" * 64 + "]" * 64 + "}", "more than 64 levels"),
        ("c.json", '{"a.jpg": "A dog", "b": ' + "[" * 100_000, "more than 64 levels"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "bytes",
)
def test_an_error_or_an_ambiguity_is_named(root, name, content, message):
    (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_dataset(root)


def test_two_tables_are_not_chosen_between(root):
    write(root / "old.csv", COMMAS)
    write(root / "new.csv", SEMICOLONS)
    assert captions(root) == EXPECTED  # the same captions in two files leave nothing to choose
    write(root / "old.csv", COMMAS.replace("Two cats", "Two dogs"))
    with pytest.raises(
        InputError, match=r"(?s)both new\.csv and old\.csv.*Two cats.*Two dogs.*Give the path"
    ):
        read_dataset(root)
    assert captions(root / "new.csv") == EXPECTED


def test_a_workflows_own_captions_in_the_datasets_folder_are_not_read(root):
    write(root / "mine.csv", COMMAS)
    write(root / "results/captions.csv", "image,true_caption,updown-xe\na.jpg,A dog,a cat\n")
    write(root / "results/.views/now")
    assert captions(root) == EXPECTED


def test_the_tables_that_come_with_a_published_dataset_are_not_read(tmp_path):
    write(flickr(tmp_path) / "ExpertAnnotations.txt", "1_a.jpg\t2_b.jpg#2\t1\t1\t1\n")
    assert read_dataset(tmp_path).name == "flickr8k"


@pytest.mark.parametrize("by", ["column", "file", "folder", "folder of text files"])
def test_a_split_is_taken_from_a_column_a_files_name_or_a_folder(tmp_path, by):
    words = {"train": "train", "validation": "val", "test": "test"}
    for word in words:
        write(tmp_path / word / "1.jpg")
        if by == "file":
            write(tmp_path / f"captions_{word}.csv", f"image,caption\n{word}/1.jpg,A dog\n")
        elif by == "folder":
            write(tmp_path / word / "metadata.jsonl", '{"file_name": "1.jpg", "text": "A dog"}')
        elif by != "column":
            write(tmp_path / word / "1.txt", "A dog")
    if by == "column":
        write(
            tmp_path / "all.csv",
            "image,caption,Split\n" + "".join(f"{w}/1.jpg,A dog,{w.title()}\n" for w in words),
        )
    assert splits_of(read_dataset(tmp_path)) == {f"{word}/1.jpg": split for word, split in words.items()}


@pytest.mark.parametrize("by", ["key", "coco file", "coco file in each folder"])
def test_a_split_is_taken_from_json_keys_and_coco_files_whose_ids_repeat(tmp_path, by):
    splits = ["train", "val", "test"]
    for split in splits:
        write(tmp_path / split / f"{split}1.jpg")
        images = [{"id": 0, "file_name": f"{split}1.jpg"}]
        document = {"images": images, "annotations": [{"image_id": 0, "caption": f"A {split} dog"}]}
        if by != "key":
            write(
                tmp_path / (f"annotations/{split}.json" if by == "coco file" else f"{split}/c.json"), document
            )
    if by == "key":
        write(tmp_path / "all.json", {s: [{"files": [f"{s}1.jpg"], "report": f"A {s} dog"}] for s in splits})
    found = {image.file: (image.split, image.captions[0].text) for image in read_dataset(tmp_path).images}
    assert found == {f"{split}/{split}1.jpg": (split, f"A {split} dog") for split in splits}


def test_a_split_with_no_validation_images_gets_some_from_training(tmp_path):
    rows = [f"{write(tmp_path / f'{n}.jpg').name},A dog,{'test' if n < 9 else 'train'}\n" for n in range(99)]
    write(tmp_path / "captions.csv", "image,caption,split\n" + "".join(rows))
    dataset = read_dataset(tmp_path)
    assert {name for name, split in splits_of(dataset).items() if split == "test"} == {
        f"{n}.jpg" for n in range(9)
    }
    assert dataset.split_name == "partly-seeded" and "val" in splits_of(dataset).values()
