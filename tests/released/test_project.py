"""A project that commit 0a08727 initialised and trained must keep working, and its models must load.

`project.tar.xz` holds 40 drawn pictures, a tiny random backbone, three trained rows, the checkpoint of a
fourth that was stopped in its third epoch, and the captions that the three models then gave.
"""

import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import topicap
from topicap.cli import main
from topicap.io.files import read_csv


@pytest.fixture
def project(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("project.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path / "project")
    # The scores' hash says that Java was there. Whether it works here does not matter.
    (java := tmp_path / "bin/java").parent.mkdir()
    java.write_text('#!/bin/sh\ntest "$1" = -version\n')
    java.chmod(0o755)
    monkeypatch.setenv("PATH", f"{java.parent}{os.pathsep}{os.environ['PATH']}")
    return Path()


def rules_run(*arguments):
    """With the project's own Snakefile, which `topicap init` wrote."""
    command = [sys.executable, "-m", "snakemake", "--cores", "1", *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
    return set(re.findall(r"rule (\w+):", done.stdout))


def assert_captions_as_released(project):
    for row, captions in json.loads((project / "captions-at-release.json").read_text()).items():
        model = topicap.load(project / "results/models" / row)
        assert model.caption(project / "photos" / name for name in captions) == list(captions.values())


def test_its_model_folders_give_the_same_captions(project):
    assert_captions_as_released(project)


def test_it_extracts_and_trains_nothing_and_writes_the_same_results(project):
    tables = [project / "results" / name for name in ("table2.csv", "captions.csv", "comparisons.csv")]
    before = [(table.read_text().partition("\n")[0], read_csv(table)) for table in tables]
    for table in tables:
        table.unlink()
    assert rules_run("--", *tables) <= {"model", "table2", "summary"}
    for table, (header, rows) in zip(tables, before, strict=True):
        assert table.read_text().startswith(header)  # new columns come after the released ones
        for now, then in zip(read_csv(table), rows, strict=True):
            assert set(then.pop("notes", "").split("; ")) <= set(now.get("notes", "").split("; "))
            assert then.items() <= now.items()
    assert_captions_as_released(project)


def test_its_stopped_run_resumes_from_the_checkpoint(project):
    (checkpoint,) = project.glob("work/captioner/*/checkpoint.pt")
    assert rules_run("--", "results/models/updown-xe") == {"captioner", "model"}
    log = project / f"work/logs/captioner/{checkpoint.parent.name}.log"
    assert "Resuming after 2 batches of epoch 3" in log.read_text()


def test_the_commands_read_its_last_run(project, capsys):
    assert main(["runs"]) == 0 and "; 0 unused" in capsys.readouterr().out
    assert main(["table"]) == 0 and "450.26" in capsys.readouterr().out
