"""A project that commit 7e1f5f5 initialised and trained must keep working, and its models must load.

`project-7e1f5f5.tar.xz` was made in /tmp/p/project. It holds:

- 36 drawn pictures with a split of their own, a tiny random backbone, and a tiny random base model;
- a transformer, an ensemble, an adapter for that base and `nearest`, with the captions that they then gave;
- the checkpoint of `updown-xe`, which was stopped in its third epoch;
- four more pictures in `new/`, with the sheet and the journal of `topicap caption` for three of them.
"""

import json
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from data.dataset_folders import captions_of

import topicap
from topicap.cli import main
from topicap.data.read import read_dataset
from topicap.inference.photo_captioner import PhotoCaptioner
from topicap.io.files import read_csv

MADE_IN = "/tmp/p/project"
TRAINED_ROWS = ["transformer-xe", "together", "pretrained"]
SHEET, JOURNAL = Path("new/captions.csv"), Path("new/.captions.csv.journal")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("project-7e1f5f5.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path / "project")
    # This is the documented way to find a local base model that has moved.
    monkeypatch.setenv("TOPICAP_BASE_MODEL", str(Path("base").resolve()))


def run_snakemake(*targets):
    """Make the targets with the project's own Snakefile and configs, and return the rules that ran."""
    command = [sys.executable, "-m", "snakemake", "--cores", "1", "--", *targets]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
    return set(re.findall(r"rule (\w+):", done.stdout))


def stored_files():
    """Return the modification time of every feature store and every file of weights."""
    files = [*Path("work").glob("features/*/*.arrow"), *Path("work").rglob("*.safetensors")]
    return {file: file.stat().st_mtime_ns for file in files}


def scores_in(table):
    """Return each row's scores. The adapter writes control characters, whose scores may depend on Java."""
    columns = ["model", "bleu4", "rouge_l", "cider", "val_cider"]
    return [[row[column] for column in columns] for row in read_csv(table) if row["model"] != "pretrained"]


def assert_captions_as_released(row):
    captions = json.loads(Path("captions-at-release.json").read_text())[row]
    model = topicap.load(Path("results/models", row))
    assert model.caption(Path("photos", name) for name in captions) == list(captions.values())


@pytest.mark.parametrize("row", [*TRAINED_ROWS, "nearest"])
def test_its_model_folders_give_the_same_captions(row):
    assert_captions_as_released(row)


def test_it_extracts_and_trains_nothing_and_writes_the_same_scores():
    table, captions = Path("results/table2.csv"), Path("results/captions.csv")
    scores_before, captions_before, files_before = scores_in(table), read_csv(captions), stored_files()
    table.unlink()
    captions.unlink()

    rules = run_snakemake(table, captions, *(f"results/models/{row}" for row in TRAINED_ROWS))
    assert not rules & {"backbone", "features", "captioner"}
    assert stored_files() == files_before
    assert scores_in(table) == scores_before
    for before, now in zip(captions_before, read_csv(captions), strict=True):
        assert before.items() <= now.items()
    for row in TRAINED_ROWS:
        assert_captions_as_released(row)


def test_its_stopped_run_resumes_from_the_checkpoint():
    (checkpoint,) = Path("work").glob("captioner/*/checkpoint.pt")
    run_snakemake("results/models/updown-xe")
    log = Path(f"work/logs/captioner/{checkpoint.parent.name}.log")
    assert "Resuming after 2 batches of epoch 3" in log.read_text()
    assert [row["epoch"] for row in read_csv(checkpoint.with_name("curve.csv"))] == ["1", "2", "3", "4"]


def assert_sheet_has_one_more_line_than(before):
    *kept, _ = read_csv(SHEET)
    assert [{column: line[column] for column in before[0]} for line in kept] == before


def test_its_journal_opens_whole_and_only_the_new_picture_is_captioned(monkeypatch):
    # A journal knows an image by its absolute path, so put it as it would be had the project not moved.
    JOURNAL.write_text(JOURNAL.read_text().replace(MADE_IN, Path.cwd().as_posix()))
    before, captioned, each = read_csv(SHEET), [], PhotoCaptioner.each

    def recording(model, images, *more):
        captioned.extend(image.name for image in images)
        return each(model, images, *more)

    monkeypatch.setattr(PhotoCaptioner, "each", recording)
    assert main(["caption", "results/models/together", "new", "--output", str(SHEET)]) == 0
    assert captioned == ["n3.png"]
    assert_sheet_has_one_more_line_than(before)


def test_its_sheet_keeps_its_lines_after_the_project_has_moved():
    before = read_csv(SHEET)
    assert main(["caption", "results/models/transformer-xe", "new/n3.png", "--output", str(SHEET)]) == 0
    assert_sheet_has_one_more_line_than(before)


@pytest.mark.parametrize("has_journal", [True, False])
def test_its_sheets_drafts_are_not_training_captions_until_they_are_accepted(has_journal):
    SHEET.write_bytes(corrected := SHEET.read_bytes().replace(b"the ball is red", b"a red ball"))
    if not has_journal:  # then nothing shows which line was corrected
        JOURNAL.unlink()
    assert captions_of(read_dataset(SHEET.parent)) == ({"n1.png": ["a red ball"]} if has_journal else {})
    if has_journal:
        assert main(["caption", "results/models/transformer-xe", "new/n1.png", "--output", str(SHEET)]) == 0
    assert SHEET.read_bytes() == corrected
    assert main(["review", "new", "--accept-all"]) == 0
    green = ["the ball is green"]
    assert captions_of(read_dataset(SHEET.parent)) == {
        "n0.png": green,
        "n1.png": ["a red ball"],
        "n2.png": green,
    }
