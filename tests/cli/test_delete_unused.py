"""`topicap runs --delete-unused` deletes what no config needs any longer, and nothing else."""

import re
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from configs import nested
from filelock import FileLock
from project import run_workflow, write_config

from topicap.cli import main
from topicap.data.scenes import write_scenes
from topicap.pipeline.cache import LOCK
from topicap.pipeline.stages.captioner import add_captioner

pytestmark = pytest.mark.usefixtures("without_java")
DATA = nested("dataset.path", "data")


def rate(value):
    return nested("recipes.updown.xe.learning_rate", value)


def train(row="updown-xe", **options):
    """Ask for a row's model, and return the folder of its run."""
    plan = run_workflow(f"models/{row}", **options)
    return add_captioner(plan, plan.row(row), 1)


def train_after_edit(*layers, **options):
    write_config("project.yaml", DATA, *layers)
    return train(**options)


def delete_unused(*options):
    """Return the runs that the command deleted."""
    before = set(Path("work").glob("*/*/settings.json"))
    assert main(["runs", "--delete-unused", "--yes", *options]) == 0
    return {path.parent for path in before if not path.exists()}


@pytest.fixture(scope="module")
def trained_project(tmp_path_factory, without_java):
    with chdir(tmp_path_factory.mktemp("project")):
        write_scenes(Path("data"), {"train": 10, "val": 3, "test": 3}, seed=0)
        return Path.cwd(), train_after_edit()


@pytest.fixture
def first(trained_project, tmp_path, monkeypatch):
    """Enter a copy of the project, and return the run that its config has trained."""
    folder, run = trained_project
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    return run


def test_a_run_of_a_since_edited_config_is_listed_with_the_reason_and_then_deleted(first, capsys):
    second = train_after_edit(rate(0.1))
    assert main(["runs", "--delete-unused"]) == 1 and first.exists()
    printed = capsys.readouterr()
    assert "Add --yes" in printed.err
    assert f"because `snakemake` has changed and no longer needs them:\n  {first} (" in printed.out
    assert re.search(rf"{second} .* MB +finished .* this config", printed.out)
    assert delete_unused() == {first}


def test_a_narrower_choice_of_rows_keeps_the_other_rows(first):
    train_after_edit({"rows": ["nearest"]}, row="nearest")
    assert delete_unused() == set()


@pytest.mark.parametrize("side", [{"files": ["try.yaml"]}, {"overrides": rate(0.1)}], ids=["file", "values"])
def test_every_config_keeps_its_runs_until_it_is_forgotten(first, side, capsys):
    write_config("try.yaml", rate(0.1))
    tried = train(**side)
    assert delete_unused() == set()
    train()
    assert delete_unused() == set()
    config_id = re.search(r"(\w{8})  snakemake --config", capsys.readouterr().out)[1]
    assert main(["runs", "--forget", "nonsense"]) == 1
    assert delete_unused("--forget", config_id) == {tried}


def test_a_config_keeps_a_run_that_another_config_made(first):
    write_config("same.yaml", rate(0.05))
    assert train(files=["same.yaml"]) == first
    train_after_edit(rate(0.1))
    train(files=["same.yaml"])
    assert delete_unused() == set()


def edit_caption():
    path = Path("data/annotations/captions.json")
    path.write_text(path.read_text().replace(" a ", " one "))


DOUBTS = {
    "project.yaml changed or was removed": lambda: write_config("project.yaml", DATA),
    "it cannot be planned now": lambda: Path("data").rename("elsewhere"),
    "its data or the software changed": edit_caption,
    "it has not run to its end": lambda: train_after_edit(rate(0.2), stop_before_jobs=True),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_config_whose_needs_are_unknown_keeps_all_that_it_ever_asked_for(first, doubt, capsys):
    train_after_edit(rate(0.1))
    DOUBTS[doubt]()
    assert delete_unused() == set()
    assert f"because {doubt}" in capsys.readouterr().out


def test_an_unfinished_sweep_keeps_the_runs_of_its_winner_so_far(first):
    def sweep(*rates):
        trials = {
            "row": "updown-xe",
            "settings": {"xe.learning_rate": rates},
            "overrides": {"train_share": 0.5},
        }
        return {"sweeps": {"rate": trials}, "models": {"chosen": {"winner_of": "rate"}}}

    winner = train_after_edit(sweep(0.02), row="chosen-xe")
    train_after_edit(sweep(0.02, 1e-6))  # It runs to its end, but leaves the sweep undecided.
    assert delete_unused() == set() and winner.exists()


@pytest.mark.parametrize("how", ["in a file that never ran", "through a link"])
def test_a_run_that_start_from_names_is_kept(first, how):
    def tuned(folder):
        return nested("models.tuned", {"like": "updown", "overrides": {"start_from": str(folder)}})

    if how == "through a link":
        Path("start").symlink_to(first / "model")
        train_after_edit(rate(0.1), tuned("start"))
    else:
        train_after_edit(rate(0.1))
        write_config("tune.yaml", tuned(first / "model"))
    assert delete_unused() == set()


def test_runs_from_before_the_records_are_never_unused(first, capsys):
    shutil.rmtree("work/configs")
    train()
    second = train_after_edit(rate(0.1))
    train_after_edit(rate(0.2))
    assert delete_unused() == {second}
    assert re.search(rf"{first} .* not recorded", capsys.readouterr().out)


def test_runs_on_other_pictures_are_kept(first, capsys):
    write_scenes(Path("more"), {"train": 10, "val": 3, "test": 3}, seed=5)
    train_after_edit(nested("dataset.path", "more"))
    assert delete_unused() == set()
    assert re.search(rf"{first} .* another dataset", capsys.readouterr().out)


def test_another_project_that_shares_the_work_folder_keeps_its_runs(first):
    shared = {"work_dir": str(Path("work").resolve()), "dataset": {"path": str(Path("data").resolve())}}
    Path("other").mkdir()
    with chdir("other"):
        Path("work").mkdir()
        train_after_edit(shared)
    train_after_edit(rate(0.1))
    assert delete_unused() == set()


def test_a_running_job_is_kept(first):
    train_after_edit(rate(0.1))
    with FileLock(first / LOCK):
        assert delete_unused() == set()


def test_a_run_that_is_asked_for_while_the_question_is_open_is_kept(first, monkeypatch):
    train_after_edit(rate(0.1))
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda _: train_after_edit() and "y")
    assert main(["runs", "--delete-unused"]) == 0
    assert len(list(Path("work/captioner").iterdir())) == 2


def test_a_damaged_record_stops_the_command(first, capsys):
    train_after_edit(rate(0.1))
    Path("work/configs/0123abcd.json").write_text('{"format"')
    assert main(["runs", "--delete-unused", "--yes"]) == 1 and first.exists()
    assert "0123abcd.json is damaged" in capsys.readouterr().err
