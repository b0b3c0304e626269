"""The real scheduler on a machine with one GPU, for which `one_card/` and a script stand in."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from configs import ROOT, config, snakemake

from topicap.cli.init import SNAKEFILE
from topicap.io.files import read_csv, write_json

pytestmark = pytest.mark.slow
ROWS = ["updown-xe", "updown-low-rate-xe", "aoanet-xe", "updown-clta-xe"]
ONE_EPOCH = {"xe": {"epochs": 1}}
SETTINGS = {
    "rows": ROWS,
    "dataset": {"scenes": {"train": 40, "val": 6, "test": 8}},
    "recipes": {"updown": ONE_EPOCH, "aoanet": ONE_EPOCH},
    "models": {"updown-low-rate": {"overrides": {"xe": {"learning_rate": 1e-5}}}},
    "evaluation": {"metrics": ["cider"]},
    "compute": {"device": "auto", "threads": config()["compute"]["threads"]},
}
COMMAND = ["--cores", "8", "--resources", "gpu=1", "--", "results/table2.csv"]


@pytest.fixture
def one_card(tmp_path, monkeypatch):
    """Return the file of the jobs' events."""
    smi = tmp_path / "bin/nvidia-smi"
    smi.parent.mkdir()
    smi.write_text('#!/bin/sh\ncase "$1" in *memory*) echo 24576;; *) echo "RTX 4090, 580.65, 8.9";; esac\n')
    smi.chmod(0o755)
    (tmp_path / "events").touch()
    monkeypatch.setenv("PATH", f"{smi.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("one_card")))
    monkeypatch.setenv("ONE_CARD_EVENTS", str(tmp_path / "events"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return tmp_path / "events"


def run_project(folder, *arguments, own_rules=""):
    """Run Snakemake on the Snakefile that `topicap init` writes."""
    write_json(folder / "own.yaml", SETTINGS)
    files = f'"{ROOT / "config/demo.yaml"}", "own.yaml"'
    (folder / "Snakefile").write_text(SNAKEFILE.format(files=files) + own_rules)
    command = [sys.executable, "-m", "snakemake", *arguments]
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
    return done.stdout


def test_three_training_jobs_share_the_card_while_lda_runs(tmp_path, one_card):
    said = run_project(tmp_path, *COMMAND)

    on_card, beside_lda, owners = {}, None, []
    for event, job in (line.split(" ", 1) for line in one_card.read_text().splitlines()):
        if event == "lda-starts":
            beside_lda = list(on_card)
        elif event == "leaves":
            del on_card[job]
        else:
            on_card[job] = event
            owners += [job] if event == "owns" else []
        assert len(on_card) <= (1 if "owns" in on_card.values() else 3), on_card
    assert [job.split()[0] for job in beside_lda] == ["captioner"] * 3
    # Extraction has the card to itself. So has the job that the stand-in gave too little memory.
    assert [job.split()[0] for job in owners] == ["features", "captioner"] and "aoanet" in owners[1]
    assert "will resume when it has a GPU to itself" in said
    assert len(read_csv(tmp_path / "results/table2.csv")) == len(ROWS)


def requests(output):
    """Return the threads and the `gpu` that a dry run shows for each rule that asks for a GPU."""
    found = {}
    for job in output.split("\n["):
        if gpu := re.search(r"resources:.*gpu=(\d+)", job):
            found[re.search(r"rule (\w+):", job)[1]] = (
                int(re.search(r"threads: (\d+)", job)[1]),
                int(gpu[1]),
            )
    return found


def test_gpu_jobs_leave_two_of_eight_cores_free(tmp_path, one_card):
    output = run_project(tmp_path, "--dry-run", *COMMAND)
    assert requests(output) == {"features": (6, 3), "captioner": (2, 1), "captions": (2, 1)}


def test_without_a_card_torch_jobs_get_all_cores(tmp_path, one_card, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert set(requests(run_project(tmp_path, "--dry-run", *COMMAND)).values()) == {(8, 1)}


def test_a_users_own_gpu_rule_keeps_the_card_to_itself(tmp_path, one_card):
    rule = '\n\nrule mine:\n    output: "mine"\n    threads: 6\n    resources: gpu=1\n    shell: "true"\n'
    found = requests(run_project(tmp_path, "--dry-run", *COMMAND, "mine", own_rules=rule))
    assert found == dict.fromkeys(("features", "captioner", "captions", "mine"), (6, 1))


def test_a_login_nodes_card_does_not_change_what_slurm_is_asked_for(tmp_path, one_card):
    pytest.importorskip("snakemake_executor_plugin_slurm")
    arguments = ["--cores", "64", "--workflow-profile", ROOT / "profiles/slurm", "--dry-run"]
    assert set(requests(snakemake(tmp_path, SETTINGS, args=arguments).stdout).values()) == {(8, 1)}
