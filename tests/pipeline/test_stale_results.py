"""`results/` holds nothing stale, and clearing it loses nothing."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from configs import nested
from project import open_project, run_workflow, write_config

from topicap.data.scenes import write_scenes

pytestmark = pytest.mark.usefixtures("without_java")
BASE = {"dataset": {"path": "data"}, "rows": ["updown-xe", "nearest"]}
TABLES = {"table2.csv", "table2.md", "table2.tex", "captions.csv"}
MODELS = {"models/updown-xe", "models/nearest"}
TOPICS = {"prior/topics2.csv", "prior/topics2.md"}
EVERYTHING = TABLES | MODELS | TOPICS


def present(folder="results"):
    return {name for name in EVERYTHING if Path(folder, name).exists()}


def set_aside():
    return {name for folder in Path("results/earlier").glob("*") for name in present(folder)}


def start_after_edit(*layers, target="table2.csv"):
    write_config("project.yaml", BASE, *layers)
    run_workflow(target, stop_before_jobs=True)


def edit_test_caption():
    path = Path("data/annotations/captions.json")
    stored = json.loads(path.read_text())
    stored["annotations"][-1]["caption"] += " Indeed."
    path.write_text(json.dumps(stored))


@pytest.fixture(scope="module")
def finished(tmp_path_factory, without_java):
    with chdir(tmp_path_factory.mktemp("project")):
        write_scenes(Path("data"), {"train": 10, "val": 3, "test": 3}, seed=0)
        write_config("project.yaml", BASE)
        run_workflow(*sorted(EVERYTHING))
        return Path.cwd()


@pytest.fixture(autouse=True)
def project(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "copy"))


def test_current_results_stay_though_they_were_not_asked_for():
    start_after_edit(nested("compute.threads", 2), target="models/updown-xe")
    assert present() == EVERYTHING


def test_a_corrected_test_caption_clears_every_form_of_the_tables_and_no_model():
    edit_test_caption()
    start_after_edit()
    assert present() & (TABLES | MODELS) == MODELS and not set_aside()


def test_a_changed_row_loses_its_export_and_the_others_keep_theirs():
    start_after_edit(nested("recipes.updown.xe.learning_rate", 0.1))
    assert present() == {"models/nearest", *TOPICS} and not set_aside()


def test_a_row_that_leaves_the_rows_loses_its_export_unless_it_is_asked_for_by_name():
    start_after_edit({"rows": ["updown-xe"]})
    assert present() == {"models/updown-xe", *TOPICS}
    run_workflow("models/nearest")
    run_workflow("table2.csv")
    assert present() >= MODELS


def test_a_model_that_is_trained_again_outdates_what_shows_it_and_its_only_copy_is_kept():
    (run,) = Path("work/captioner").glob("*updown*")
    shutil.rmtree(run)
    start_after_edit(target="prior/topics2.csv")
    assert present() == EVERYTHING
    start_after_edit(target="models/updown-xe")
    assert present() == {"models/nearest", *TOPICS} and set_aside() == {"models/updown-xe", *TABLES}


def test_a_result_that_was_edited_or_added_to_is_set_aside():
    Path("results/table2.md").write_text("My own remarks")
    Path("results/models/updown-xe/README").write_text("My own remarks")
    start_after_edit(nested("recipes.updown.beam", 1))
    assert set_aside() == {"table2.md", "models/updown-xe"}
    assert next(Path("results/earlier").glob("*/table2.md")).read_text() == "My own remarks"


@pytest.mark.parametrize("other_dataset", [False, True])
def test_files_that_are_not_ours_are_never_touched(other_dataset):
    shutil.copytree("results/models/updown-xe", "results/models/my-copy")
    own = [
        Path("results", name) for name in ("notes.txt", "comparisons.csv", "captions.md", "prior/notes.csv")
    ]
    for path in own:
        path.write_text("mine")
    write_scenes(Path("more"), {"train": 10, "val": 3, "test": 3}, seed=5)
    start_after_edit(nested("dataset.path", "more") if other_dataset else nested("text.min_count", 1))
    assert not present() & {"models/updown-xe", *TABLES}
    assert set_aside() == (EVERYTHING if other_dataset else set())
    assert (
        all(path.read_text() == "mine" for path in own) and Path("results/models/my-copy/row.json").exists()
    )


def test_a_file_of_the_users_that_a_job_would_overwrite_is_set_aside():
    Path("results/comparisons.csv").write_text("mine")
    start_after_edit(target="comparisons.csv")
    assert next(Path("results/earlier").glob("*/comparisons.csv")).read_text() == "mine"


def test_a_result_that_the_config_reads_stays():
    start_after_edit(
        nested("priors.extra_captions", "results/captions.csv"), nested("recipes.updown.beam", 1)
    )
    assert present() & TABLES == {"captions.csv"}


def test_results_with_records_of_an_earlier_release_are_set_aside_but_nearest_is_deleted():
    for record in Path("results/.views").rglob("*.json"):
        if record.name.endswith((".md.json", ".tex.json")):
            record.unlink()
        else:
            record.write_text(json.dumps({"digest": "0" * 32, "weights": {}}))
    start_after_edit()
    assert not present() and set_aside() == EVERYTHING - {"models/nearest"}


def test_planning_as_a_dry_run_does_changes_nothing():
    def snapshot():
        return {path: path.stat().st_mtime_ns for path in Path("results").rglob("*")}

    before = snapshot()
    write_config("project.yaml", BASE, nested("recipes.updown.beam", 1))
    assert not open_project().is_current("table2.csv")
    assert snapshot() == before
