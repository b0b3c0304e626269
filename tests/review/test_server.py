"""The review page's server: what it saves, in which files, and what it refuses."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from data.dataset_folders import coco, workbook, write
from review.review_folders import DRAFTS, Tab, draft, drafted_folder, edit_text, for_training, pictures

from topicap.cli import main
from topicap.data.read import read_dataset
from topicap.io.files import read_csv
from topicap.review.table import DelimitedTable

BALL, KITE = "A ball in a café.", "A kite in the sky."


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_flawed_drafts_come_first_and_then_the_least_confident(tmp_path):
    tab = Tab(pictures(drafted_folder(tmp_path), ["new.jpg"]))
    assert [(c["name"], c["flaw"]) for c in tab.captions()] == [
        ("c.jpg", "cut"),
        *((name, "") for name in ("b.jpg", "d.jpg", "a.jpg", "new.jpg")),
    ]
    assert tab.accept("b.jpg")["progress"]["left"] == 4
    assert [c["name"] for c in tab.captions(show="reviewed")] == ["b.jpg"]


def test_a_long_list_comes_in_parts(tmp_path):
    names = [f"{number:02}.png" for number in range(45)]
    tab, listed, start = Tab(pictures(tmp_path, names)), [], 0
    while start is not None:
        part = tab.post("list", show="left", start=start)
        tab.accept(part["captions"][0], "a caption")
        listed, start = listed + part["captions"], part["next"]
    assert [caption["name"] for caption in listed] == names


FORMS = {
    "csv": lambda f: write(f / "mine.csv", f"file;text;shelf\na.jpg;{BALL};1\nb.jpg;{KITE};2\n"),
    "jsonl": lambda f: write(
        f / "metadata.jsonl",
        f'{{"file_name": "a.jpg", "text": "{BALL}"}}\n{{"file_name": "b.jpg", "text": "{KITE}"}}\n',
    ),
    "mapping": lambda f: write(f / "mine.json", {"a.jpg": [BALL], "b.jpg": [KITE]}),
    "lists": lambda f: write(
        f / "mine.json", [{"image": "a.jpg", "captions": [BALL]}, {"image": "b.jpg", "captions": [KITE]}]
    ),
    "no header": lambda f: write(f / "captions.csv", f"a.jpg,{BALL}\nb.jpg,{KITE}\n"),
    "workbook": lambda f: workbook(f / "mine.xlsx", S=[["image", "text"], ["a.jpg", BALL], ["b.jpg", KITE]]),
    "txt": lambda f: (write(f / "a.txt", BALL), write(f / "b.txt", KITE)),
    "txt folder": lambda f: (write(f / "texts/a.txt", BALL), write(f / "texts/b.txt", KITE)),
    "json": lambda f: (write(f / "a.json", {"caption": BALL}), write(f / "b.json", {"caption": KITE})),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_training_set_in_any_form_is_corrected(tmp_path, form):
    FORMS[form](pictures(tmp_path, ["a.jpg", "b.jpg"]))
    before, tab = contents(tmp_path), Tab(tmp_path)
    assert [caption["text"] for caption in tab.captions()] == [BALL, KITE]
    assert contents(tmp_path) == before

    tab.accept("b.jpg", "A kite above a hill.")
    assert for_training(tmp_path) == {"a.jpg": [BALL], "b.jpg": ["A kite above a hill."]}
    assert (before.items() <= contents(tmp_path).items()) == (form not in ("csv", "jsonl"))
    assert [c["status"] for c in Tab(tmp_path).captions()] == ["own", "reviewed"]


def test_a_published_format_is_copied_into_a_sheet(tmp_path):
    tab = Tab(coco(tmp_path, train2017=[1, 2], val2017=[3]))
    tab.accept("train2017/000000000002.jpg", "A second picture.")
    assert list(for_training(tmp_path / "captions.csv").values()) == [
        ["Image 1."],
        ["A second picture."],
        ["Image 3."],
    ]
    assert Tab(tmp_path).post("progress")["progress"]["left"] == 2


def test_each_of_several_caption_columns_is_reviewed(tmp_path):
    write(pictures(tmp_path, ["a.jpg"]) / "mine.csv", f"image,text 1,text 2\na.jpg,{BALL},{KITE}\n")
    tab = Tab(tmp_path)
    tab.accept(tab.captions()[1], "A second ball.")
    assert for_training(tmp_path) == {"a.jpg": [BALL, "A second ball."]}
    assert [c["status"] for c in Tab(tmp_path).captions()] == ["own", "reviewed"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_only_the_changed_line_changes_in_a_persons_own_sheet(tmp_path, encoding):
    lines = ["Bestand", "image;caption;reviewed", 'a.jpg; "Zwei\nMädchen";', "", "b.jpg;Eine Tür;Farbe?", ""]
    sheet = pictures(tmp_path, ["a.jpg", "b.jpg"]) / "mine.csv"
    sheet.write_bytes("\r\n".join(lines).encode(encoding))
    sheet.chmod(0o640)
    Tab(tmp_path, encoding=encoding).accept("b.jpg", '=1+1; "门"')
    lines[4] = 'b.jpg;"\'=1+1; ""门""";"yes; Farbe?"'
    assert sheet.read_bytes() == "\r\n".join(lines).encode("utf-8-sig")
    assert sheet.stat().st_mode & 0o777 == 0o640
    assert for_training(tmp_path)["b.jpg"] == ['=1+1; "门"']


def test_a_folder_with_no_captions_gets_a_sheet(tmp_path):
    tab = Tab(pictures(tmp_path, ["a.jpg", "=b.jpg", "more/c.png"]))
    tab.accept("./=b.jpg", KITE)
    tab.accept("more/c.png", BALL)
    assert for_training(tmp_path) == {"=b.jpg": [KITE], "more/c.png": [BALL]}
    assert [caption["name"] for caption in Tab(tmp_path).captions(show="left")] == ["a.jpg"]


def test_an_emptied_caption_is_neither_trained_on_nor_drafted_again(tmp_path):
    Tab(drafted_folder(tmp_path)).accept("a.jpg", "")
    assert draft(tmp_path / "captions.csv", tmp_path) == ["b.jpg", "c.jpg", "d.jpg"]
    assert not read_dataset(tmp_path).images


def test_two_servers_keep_each_others_changes(tmp_path):
    names = [f"{number}.png" for number in range(16)]
    tabs = Tab(pictures(tmp_path, names)), Tab(tmp_path)
    captions = tabs[0].captions()

    def accept_half(half):
        return [tabs[half].accept(c, f"picture {c['name']} here").get("error") for c in captions[half::2]]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(accept_half, [0, 1])) == [[None] * 8] * 2
    assert for_training(tmp_path) == {name: [f"picture {name} here"] for name in names}


def test_a_caption_that_was_changed_elsewhere_is_not_overwritten_or_undone(tmp_path):
    tab = Tab(drafted_folder(tmp_path))
    seen, change = tab.caption("a.jpg"), tab.accept("d.jpg")["change"]
    edit_text(tmp_path / "captions.csv", "a red ball", "their ball")
    edit_text(tmp_path / "captions.csv", "a blue boat", "their boat")
    assert tab.accept(seen, "my ball")["caption"]["text"] == "their ball on grass"
    assert "nothing was undone" in tab.post("undo", change=change)["error"]
    assert for_training(tmp_path) == {"a.jpg": ["their ball on grass"], "d.jpg": ["their boat on a lake"]}


def test_a_spreadsheet_that_saves_during_a_change_wins_and_the_page_is_told(tmp_path, monkeypatch):
    tab, content = Tab(drafted_folder(tmp_path)), DelimitedTable.content

    def interrupted(table):
        edit_text(tmp_path / "captions.csv", "a blue boat", "their boat")
        return content(table)

    with monkeypatch.context() as patch:
        patch.setattr(DelimitedTable, "content", interrupted)
        assert "nothing was saved" in tab.accept("a.jpg")["error"]
    assert tab.caption("a.jpg")["status"] == "draft"
    assert for_training(tmp_path) == {"d.jpg": ["their boat on a lake"]}


@pytest.mark.parametrize("next_use", ["page", "export", "caption", "training"])
def test_changes_come_back_after_a_spreadsheet_has_saved_an_older_copy(tmp_path, next_use):
    sheet = pictures(drafted_folder(tmp_path), ["new.jpg"]) / "captions.csv"
    in_spreadsheet, tab = sheet.read_bytes(), Tab(tmp_path)
    for name in ("a.jpg", "d.jpg", "new.jpg"):
        tab.accept(name, f"my {name[0]} caption")
    sheet.write_bytes(in_spreadsheet.replace(b"a blue boat", b"their boat"))

    if next_use == "page":
        assert tab.post("progress")["progress"]["restored"][1] == 2
    elif next_use == "export":
        assert main(["export", str(sheet), "--to", "txt"]) == 0
    elif next_use == "caption":
        assert draft(sheet, tmp_path) == ["b.jpg", "c.jpg"]
    assert for_training(tmp_path) == {
        "a.jpg": ["my a caption"],
        "d.jpg": ["their boat on a lake"],
        "new.jpg": ["my n caption"],
    }
    assert "my d caption" in tab.caption("d.jpg")["candidates"]


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_training_reads_the_lost_changes_to_a_persons_own_sheet_and_writes_nothing(tmp_path, form):
    FORMS[form](pictures(tmp_path, ["a.jpg", "b.jpg", "c.jpg"]))
    (sheet,) = tmp_path.glob(f"*.{form}")
    in_editor, tab = sheet.read_bytes(), Tab(tmp_path)
    tab.accept("a.jpg", "=A first try.")
    tab.accept("a.jpg", "A red ball.")
    tab.accept("b.jpg", "")
    tab.accept("c.jpg", "A cat.")
    expected = for_training(tmp_path)
    assert expected == {"a.jpg": ["A red ball."], "c.jpg": ["A cat."]}

    sheet.write_bytes(in_editor)
    before = contents(tmp_path)
    assert for_training(tmp_path) == expected
    assert any("has lost" in line and ": 3 (" in line for line in read_dataset(tmp_path).problems)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("old, new", [("image,caption,", "Image,Caption,"), ("a red", "a\N{NBSP}red")])
def test_an_older_copy_is_recognised_with_other_capitals_in_its_header_or_other_spaces(tmp_path, old, new):
    sheet = drafted_folder(tmp_path) / "captions.csv"
    in_spreadsheet = sheet.read_text()
    Tab(tmp_path).accept("a.jpg", "my caption")
    assert old in in_spreadsheet
    sheet.write_text(in_spreadsheet.replace(old, new))
    assert for_training(tmp_path) == {"a.jpg": ["my caption"]}
    assert Tab(tmp_path).caption("a.jpg")["status"] == "reviewed"


def test_no_in_the_sheet_takes_an_acceptance_back(tmp_path):
    Tab(drafted_folder(tmp_path)).accept("a.jpg")
    edit_text(tmp_path / "captions.csv", ",yes,", ",no,")
    assert Tab(tmp_path).caption("a.jpg")["status"] == "draft" and for_training(tmp_path) == {}


def test_a_deleted_sheets_changes_do_not_reach_a_new_one(tmp_path):
    Tab(drafted_folder(tmp_path)).accept("a.jpg")
    (tmp_path / "captions.csv").unlink()
    draft(tmp_path / "captions.csv", tmp_path)
    assert Tab(tmp_path).caption("a.jpg")["status"] == "draft"


def test_a_damaged_sheet_is_reported_and_never_overwritten(tmp_path):
    tab, sheet = Tab(drafted_folder(tmp_path)), tmp_path / "captions.csv"
    seen, whole = tab.caption("a.jpg"), sheet.read_bytes()
    sheet.write_bytes(damaged := whole + b'e.jpg,"cut in the mid')
    assert "captions.csv" in tab.accept(seen)["error"] and sheet.read_bytes() == damaged
    sheet.write_bytes(whole)
    assert tab.accept(seen)["count"] == 1


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write to any file")
def test_a_read_only_sheet_is_not_replaced(tmp_path):
    (drafted_folder(tmp_path) / "captions.csv").chmod(0o444)
    assert "read-only" in Tab(tmp_path).accept("a.jpg")["error"]


def test_a_caption_that_looks_like_a_list_leaves_the_sheet_editable(tmp_path):
    Tab(drafted_folder(tmp_path)).accept("a.jpg", "['ball', 'grass']")
    assert Tab(tmp_path).caption("a.jpg")["text"] == "['ball', 'grass']"


def test_an_overlong_caption_is_refused(tmp_path):
    tab = Tab(drafted_folder(tmp_path))
    assert "at most 10,000 characters" in tab.accept("a.jpg", "x" * 10_001)["error"]
    assert for_training(tmp_path) == {}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://localhost", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "https://example.com"}, 403),
        ({"Origin": "http://localhost:9999"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": "example.com"}, 400),
    ],
)
def test_requests_from_other_sites_are_refused(tmp_path, headers, status):
    tab = Tab(drafted_folder(tmp_path))
    caption = tab.caption("a.jpg")
    change = {"key": caption["key"], "state": caption["state"]}
    answers = [
        tab.client.get("/", headers=headers),
        tab.client.get(f"{tab.base}/picture", query_string={"key": caption["key"]}, headers=headers),
        tab.client.post(f"{tab.base}/accept", json=change, headers=headers),
    ]
    assert [answer.status_code for answer in answers] == [status] * 3
    assert len(for_training(tmp_path)) == (status == 200)


def test_a_tab_of_another_sheet_changes_nothing(tmp_path):
    old, new = Tab(drafted_folder(tmp_path / "one")), Tab(drafted_folder(tmp_path / "two"))
    seen, old.client = old.caption("a.jpg"), new.client
    assert "Another sheet" in old.accept(seen)["error"]


def test_only_the_folders_pictures_are_served(tmp_path):
    folder = pictures(tmp_path / "photos", ["a.jpg"])
    pictures(tmp_path, ["photos-private/b.jpg"])
    write(folder / "text.jpg", "private text")
    names = ["a.jpg", "../photos-private/b.jpg", tmp_path / "photos-private/b.jpg", "mine.csv", "text.jpg"]
    write(folder / "mine.csv", "image,caption\n" + "".join(f"{name},{BALL}\n" for name in names))
    tab = Tab(folder)
    answers = [tab.picture(caption["key"]) for caption in tab.captions()]
    assert [answer.status_code for answer in answers] == [200, 404, 404, 404, 409]
    assert tab.picture("../photos-private/b.jpg").status_code == 404


def test_review_and_export_import_no_torch(tmp_path):
    code = f"""
import sys
from topicap.cli import main
folder = {str(drafted_folder(tmp_path))!r}
statuses = main(["review", folder, "--accept-all"]), main(["export", folder, "--to", "xmp"])
print(*statuses, "torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.endswith("0 0 False\n"), done.stderr
    assert [line["reviewed"] for line in read_csv(tmp_path / "captions.csv")] == ["yes"] * len(DRAFTS)


def test_a_folder_without_pictures_and_one_with_two_sheets_are_explained(tmp_path, capsys):
    assert main(["review", str(tmp_path)]) == 1
    draft(tmp_path / "more.csv", drafted_folder(tmp_path))
    assert main(["review", str(tmp_path)]) == 1
    errors = capsys.readouterr().err
    assert "is not a dataset" in errors and "several sheets: captions.csv, more.csv" in errors
