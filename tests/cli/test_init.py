"""`topicap init`, and the package as it is installed outside the checkout."""

import sys

import pytest
from coco_scenes import write_scenes
from configs import ROOT, TINY, config
from installed import install, run

from topicap.cli import main
from topicap.io.files import read_csv


def dry_run(folder, *options):
    command = [sys.executable, "-m", "snakemake", "--cores", "1", "--dry-run", *options]
    return run(*command, cwd=folder, PYTHONPATH=str(ROOT / "src"))


@pytest.fixture
def folder(tmp_path):
    write_scenes(data := tmp_path / "my #1: phötos", {"train": 6, "val": 2, "test": 2}, seed=0)
    assert main(["init", str(tmp_path / "project"), "--dataset", str(data)]) == 0
    return tmp_path / "project"


def test_a_dataset_gets_four_models_and_a_report_and_the_command_line_still_overrides(folder):
    planned = dry_run(folder).stdout
    assert planned.count("rule captioner:") == 4 and "dinov2" in planned
    assert all(f"results/{name}" in planned for name in ("models/aoanet-xe", "models/best", "report.html"))
    assert "results/models/updown-xe" in dry_run(folder, "--config", "rows=[updown-xe]").stdout


def test_a_config_saved_by_a_windows_editor_is_read(folder):
    path = folder / "config/photos.yaml"
    path.write_bytes(
        path.read_text("utf-8").replace("[aoanet-xe,", "[updown-xe,").replace("\n", "\r\n").encode("utf-16")
    )
    assert "results/models/updown-xe" in dry_run(folder).stdout


def test_a_key_given_twice_is_refused_in_a_file_that_snakemake_reads_too(folder):
    (folder / "mine.yaml").write_text("text: {min_count: 1}\nseeds: [2]\ntext: {train_words: 9}\n")
    done = dry_run(folder, "--configfile", "mine.yaml")
    assert (
        not done.ok
        and "mine.yaml, line 3: `text` is given twice" in done.stdout
        and "Traceback" not in done.stdout
    )


def test_nothing_is_overwritten_and_a_wrong_dataset_makes_no_folder(folder, tmp_path, capsys):
    (folder / "Snakefile").write_text("mine")
    assert main(["init", str(folder)]) == 1 and (folder / "Snakefile").read_text() == "mine"
    assert main(["init", str(tmp_path / "other"), "--dataset", str(tmp_path / "absent")]) == 1
    assert "absent does not exist" in capsys.readouterr().err and not (tmp_path / "other").exists()


def test_captions_whose_images_were_never_downloaded_make_no_folder(tmp_path, capsys):
    (data := tmp_path / "data").mkdir()
    (data / "c.csv").write_text("url,caption\nhttps://example.org/a.jpg,A dog runs\n")
    assert main(["init", str(tmp_path / "project"), "--dataset", str(data)]) == 1
    assert "Download the images" in capsys.readouterr().err and not (tmp_path / "project").exists()


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_package_runs_the_demo_to_its_table(tmp_path, source):
    env = install(tmp_path, source)
    python = env / "bin/python"
    assert str(env) in run(python, "-c", "import topicap.bundle as b; print(b.FOLDER)", cwd=tmp_path).stdout
    packages = {init.parent.name for init in env.glob("lib/*/site-packages/*/__init__.py")}
    assert packages == {"topicap"}
    assert run(env / "bin/topicap", "init", "project", cwd=tmp_path).ok
    rows = config()["rows"] if source == "wheel" else ["updown-xe"]
    options = [
        "--configfile",
        "config/demo.yaml",
        TINY,
        "--config",
        f"rows={rows}",
        "--",
        "results/table2.md",
        "results/report.html",
    ]
    done = run(python, "-m", "snakemake", "--cores", "2", *options, cwd=tmp_path / "project")
    assert done.ok, done.stdout[-3000:]
    assert len(read_csv(tmp_path / "project/results/table2.csv")) == len(rows)
    assert "| prior | updown | xe |" in (tmp_path / "project/results/table2.md").read_text()


@pytest.mark.parametrize(("threshold", "is_advised"), [(9, True), (10, False)])
def test_a_large_folder_is_told_how_to_train_less(tmp_path, monkeypatch, capsys, threshold, is_advised):
    monkeypatch.setattr("topicap.cli.init.MANY_IMAGES", threshold)
    write_scenes(tmp_path / "data", {"train": 6, "val": 2, "test": 2}, seed=0)
    assert main(["init", str(tmp_path / "project"), "--dataset", str(tmp_path / "data")]) == 0
    said = capsys.readouterr().out
    assert "topicap estimate" in said and ("rows: [aoanet-xe, nearest]" in said) == is_advised
