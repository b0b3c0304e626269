"""Signals to Snakemake's own process, through the real workflow."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
import torch
from configs import DEMO, ROOT, TINY, prepare, tiny_plan

from topicap.pipeline.cache import is_running
from topicap.pipeline.stages.captioner import add_captioner

# An epoch has so many batches, and there are so many epochs, that the job never ends by itself.
ENDLESS = {"recipes": {"updown": {"xe": {"epochs": 1000, "batch_images": 1}}}, "rows": ["updown-xe"]}
PATIENCE_SECONDS = 600  # only so that a failure cannot hang the tests


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    plan = tiny_plan(folder, ENDLESS)
    run = prepare(plan, add_captioner(plan, plan.row("updown-xe"), 1))
    (folder / "endless.yaml").write_text(json.dumps(ENDLESS))
    return folder, run.relative_to(folder)


def as_in_a_terminal():
    """Stop ignoring these signals, as a child does if the tests run under `nohup` or in the background."""
    for number in (signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)


@pytest.fixture
def start(prepared, tmp_path, monkeypatch):
    """Return a function that starts the workflow in a copy of the project."""
    monkeypatch.chdir(shutil.copytree(prepared[0], tmp_path / "copy"))
    command = [sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile", "--cores", "1"]
    command += [
        "--retries",
        "3",
        "--configfile",
        DEMO,
        TINY,
        "endless.yaml",
        "--",
        "results/models/updown-xe",
    ]
    started = []

    def start():
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(
            subprocess.Popen(command, start_new_session=True, preexec_fn=as_in_a_terminal, **output)
        )
        return started[-1]

    yield start
    for process in started:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def read_until(process, text):
    said = ""
    while text not in said:
        line = process.stdout.readline()
        assert line, said
        said += line
    return said


@pytest.mark.parametrize(
    "number",
    [
        signal.SIGTERM,
        *(pytest.param(n, marks=pytest.mark.slow) for n in (signal.SIGHUP, signal.SIGINT, signal.SIGKILL)),
    ],
    ids=lambda number: number.name,
)
def test_a_signal_stops_the_trainer_and_the_same_command_resumes(prepared, start, number):
    run = prepared[1]
    workflow = start()
    read_until(workflow, "(best so far)")
    workflow.send_signal(number)
    said = workflow.communicate(timeout=PATIENCE_SECONDS)[0]  # The output ends when the job has ended too.
    assert workflow.returncode and not is_running(run) and not (run / "finished.json").exists()
    assert "Error in rule" not in said and "Traceback" not in said
    assert ("The workflow was stopped" in said) == (number != signal.SIGKILL)
    position = torch.load(run / "checkpoint.pt")["position"]
    read_until(start(), f"Resuming after {position['batch']} batches of epoch {position['epoch'] + 1}.")
