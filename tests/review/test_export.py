"""`topicap export`, and reading its sidecars back with topicap and with exiftool."""

import json
import shutil
import subprocess

import pytest
from data.dataset_folders import write
from review.review_folders import Tab, drafted_folder, for_training, pictures

from topicap.cli import main
from topicap.io.files import write_csv

CAPTIONS = {
    "a.jpg": 'Fish & chips, "to go", for <3 €.',
    "a.png": "=1+1 on a board ]]> in a café",
    "more/狗 1.jpg": "一只小狗在草地上奔跑。🐕",
}
LIGHTROOM = """<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/"
  xmp:Rating="4" xmp:Label="two&#xA;lines" xmlns:dc="http://purl.org/dc/elements/1.1/">
 <dc:subject><rdf:Bag><rdf:li>beach</rdf:li><rdf:li>été</rdf:li></rdf:Bag></dc:subject>
 <dc:description><rdf:Alt>{}<rdf:li xml:lang="de">Ein Ball</rdf:li></rdf:Alt></dc:description>
</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>"""


@pytest.fixture
def sheet(tmp_path):
    lines = [{"image": name, "caption": text, "reviewed": "yes"} for name, text in CAPTIONS.items()]
    write_csv(pictures(tmp_path, CAPTIONS) / "captions.csv", lines)
    return tmp_path / "captions.csv"


def export(sheet, kind, *flags):
    return main(["export", str(sheet), "--to", kind, *flags])


def exiftool(*files):
    if not shutil.which("exiftool"):
        pytest.skip("needs exiftool on the PATH")
    command = ["exiftool", "-json", "-XMP:all", "-validate", "-warning", *files]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert [tags.get("Warning") for tags in found] == [None] * len(files)
    return found


@pytest.mark.parametrize("kind", ["txt", "xmp"])
def test_inspect_reads_the_sidecars_back_and_no_photograph_changes(sheet, capsys, kind):
    folder = sheet.parent
    before = [((folder / name).read_bytes(), (folder / name).stat().st_mtime_ns) for name in CAPTIONS]
    assert export(sheet, kind) == export(folder, kind) == 0
    assert "written: 0. Already up to date: 3." in capsys.readouterr().out
    assert [((folder / name).read_bytes(), (folder / name).stat().st_mtime_ns) for name in CAPTIONS] == before

    for flags in (["--caption-column", kind], []):
        assert main(["inspect", str(folder), "--json", *flags]) == 0
        found = json.loads(capsys.readouterr().out)
        assert {sample["image"]: sample["caption"] for sample in found["samples"]} == CAPTIONS
        assert found["caption_columns"] == [kind]
        sheet.unlink(missing_ok=True)


def test_exiftool_reads_the_description_and_the_alt_text(sheet):
    assert export(sheet, "xmp") == 0
    found = exiftool(*(sheet.parent / name for name in ("a.jpg.xmp", "a.png.xmp", "more/狗 1.xmp")))
    assert [(tags["Description"], tags["AltTextAccessibility"]) for tags in found] == [
        (text, text) for text in CAPTIONS.values()
    ]


def test_all_else_in_an_xmp_sidecar_is_kept_and_its_own_caption_needs_a_flag(sheet, capsys):
    theirs = LIGHTROOM.format('<rdf:li xml:lang="x-default">Their words</rdf:li>')
    sidecar = write(sheet.parent / "a.jpg.xmp", theirs)
    assert export(sheet, "xmp") == 1 and sidecar.read_text() == theirs
    assert "another caption: 1 (a.jpg.xmp)" in capsys.readouterr().err

    (before,) = exiftool(sidecar)
    assert before["Rating"] == 4 and before["Description-de"] == "Ein Ball"
    assert export(sheet, "xmp", "--overwrite") == 0
    text = CAPTIONS["a.jpg"]
    assert exiftool(sidecar) == [before | {"Description": text, "AltTextAccessibility": text}]


@pytest.mark.parametrize(
    "content", ["<x:xmpmeta", "<other/>", '<!DOCTYPE x [<!ENTITY e "text">]>' + LIGHTROOM.partition("\n")[2]]
)
def test_a_sidecar_that_is_not_xmp_is_left_and_the_others_are_written(sheet, capsys, content):
    sidecar = write(sheet.parent / "a.jpg.xmp", content)
    assert export(sheet, "xmp", "--overwrite") == 1 and sidecar.read_text() == content
    printed = capsys.readouterr()
    assert "a.jpg.xmp cannot be read as XMP" in printed.err and "written: 2." in printed.out


@pytest.mark.parametrize("kind", ["txt", "xmp"])
def test_drafts_are_left_out_and_a_later_correction_reaches_the_sidecar(tmp_path, capsys, kind):
    tab = Tab(drafted_folder(tmp_path))
    assert export(tmp_path, kind) == 1 and "Drafts left out: 4" in capsys.readouterr().out
    tab.accept("a.jpg")
    assert export(tmp_path, kind) == 0
    assert [path.name for path in tmp_path.glob(f"*.{kind}")] == [f"a.{kind}"]

    tab.accept("a.jpg", "my own ball")
    assert for_training(tmp_path) == {"a.jpg": ["my own ball"]}
    assert export(tmp_path, kind, "--accept-all") == 0
    in_sidecars = for_training(tmp_path, caption_column=[kind])
    assert in_sidecars == for_training(tmp_path) and len(in_sidecars) == 4


def test_text_files_that_were_reviewed_are_updated_unless_they_have_changed_since(tmp_path):
    for name in "ab":
        write(pictures(tmp_path, [f"{name}.jpg"]) / f"{name}.txt", "a first caption\na second caption\n")
    tab = Tab(tmp_path)
    for name in ("a.jpg", "b.jpg"):
        tab.accept(name, "my\nown caption")
    write(tmp_path / "b.txt", "changed in another program")
    assert export(tmp_path, "txt") == 1
    assert (tmp_path / "a.txt").read_text() == "my own caption\na second caption\n"
    assert (tmp_path / "b.txt").read_text() == "changed in another program"


def test_a_sidecar_that_is_a_link_to_the_photograph_does_not_change_it(sheet):
    photo = sheet.parent / "a.jpg"
    before = photo.read_bytes()
    (sheet.parent / "a.jpg.txt").symlink_to(photo)
    export(sheet, "txt", "--overwrite")
    assert photo.read_bytes() == before
