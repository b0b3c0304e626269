"""Real trainers in real processes, ended by signals and by a full disk."""

import os
import random
import resource
import signal
import subprocess
import sys
import time

import pytest
import torch
from configs import make, nested, prepare, tiny_plan

from topicap.pipeline.stages.captioner import add_captioner
from topicap.pipeline.stages.classifier import add_classifier
from topicap.pipeline.stages.retrieval import add_retrieval
from topicap.pipeline.stages.sae import add_sae
from topicap.training.update import Update

OFTEN = nested("compute.checkpoint_minutes", 1e-9)
JOB = """
import sys; from pathlib import Path; from topicap.pipeline import job, registry, stage
folder = Path(sys.argv[1])
job.run_job(registry.STAGES[folder.parent.name], stage.Job(folder), Path(f"{folder}.log"))
"""
TRAINERS = {
    "cross-entropy": lambda plan: add_captioner(plan, plan.row("updown-clta-sae-xe"), 1),
    "self-critical": lambda plan: add_captioner(plan, plan.row("updown-scst"), 1),
    "auto-encoder": lambda plan: add_sae(plan, "denoising"),
    "classifier": lambda plan: add_classifier(plan, "resnet"),
    "retrieval": lambda plan: add_retrieval(plan, "resnet"),
}


def ready(home, trainer, *layers):
    """The folder of a job whose inputs are there."""
    plan = tiny_plan(home, *layers)
    return prepare(plan, TRAINERS[trainer](plan))


def start(folder, **options):
    command = [sys.executable, "-c", JOB, str(folder)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True, **options)


def finish(folder):
    job = start(folder)
    said = job.communicate()[1]
    assert job.returncode == 0, said
    return said


def await_change(path, job):
    """Wait until the job has written `path` anew."""

    def stamp():
        return path.exists() and path.stat().st_mtime_ns

    before = stamp()
    while stamp() == before:
        assert job.poll() is None, job.communicate()[1]
        time.sleep(0.002)


def outcome(folder):
    lines = (folder / "curve.csv").read_text().splitlines()
    timeless = [at for at, name in enumerate(lines[0].split(",")) if "seconds" not in name]
    return (folder / "model/weights.safetensors").read_bytes(), [
        [line.split(",")[at] for at in timeless] for line in lines
    ]


@pytest.mark.slow
def test_a_trainer_killed_ten_times_ends_with_the_same_weights(tmp_path):
    longer, moments = nested("recipes.updown.xe.epochs", 25), random.Random(0)
    finish(alone := ready(tmp_path / "alone", "cross-entropy", longer))
    folder = ready(tmp_path / "killed", "cross-entropy", longer, OFTEN)
    for _ in range(10):
        await_change(folder / "checkpoint.pt", job := start(folder))
        time.sleep(moments.uniform(0, 0.25))
        job.kill()
        job.communicate()
        assert job.returncode == -signal.SIGKILL
    assert "Resuming" in finish(folder)
    assert outcome(folder) == outcome(alone) and not list(folder.rglob("*.partial"))


@pytest.mark.parametrize("trainer", TRAINERS)
def test_every_trainer_saves_on_sigterm_and_resumes_exactly(tmp_path, trainer, monkeypatch, capsys):
    alone, plan = tiny_plan(tmp_path / "alone"), tiny_plan(tmp_path / "stopped")
    expected = outcome(make(alone, TRAINERS[trainer](alone)))
    folder, real, steps = ready(tmp_path / "stopped", trainer), Update.__call__, []

    def signalled(self, *arguments):
        steps.append(None)
        if len(steps) == 3:
            signal.raise_signal(signal.SIGTERM)
        return real(self, *arguments)

    monkeypatch.setattr(Update, "__call__", signalled)
    with pytest.raises(SystemExit, match="143"):
        make(plan, TRAINERS[trainer](plan))
    assert len(steps) == 3 and torch.load(folder / "checkpoint.pt")["position"]["batch"] > 0
    assert outcome(make(plan, TRAINERS[trainer](plan))) == expected
    assert "Resuming after" in capsys.readouterr().err


@pytest.mark.slow
def test_two_workers_stop_together_and_resume_exactly(tmp_path):
    layers = nested("compute.gpus", 2), nested("recipes.updown.xe.epochs", 15)
    finish(alone := ready(tmp_path / "alone", "cross-entropy", *layers))
    folder = ready(tmp_path / "stopped", "cross-entropy", *layers)
    await_change(folder / "curve.csv", job := start(folder))
    os.killpg(job.pid, signal.SIGTERM)
    job.communicate()
    assert job.returncode != 0 and "Resuming" in finish(folder)
    assert outcome(folder) == outcome(alone)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_corrupts_nothing(tmp_path):
    """A limit on the size of a file fails a write part-way, as a full disk does."""
    plan = tiny_plan(tmp_path / "alone")
    expected = outcome(make(plan, TRAINERS["cross-entropy"](plan)))
    folder = ready(tmp_path / "full", "cross-entropy", OFTEN)
    await_change(folder / "checkpoint.pt", job := start(folder))
    resource.prlimit(job.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    said = job.communicate()[1]
    assert job.returncode == 1 and "the disk is full" in said and "Traceback" not in said
    plan = tiny_plan(tmp_path / "full")
    assert torch.load(folder / "checkpoint.pt")["format"] == 1
    assert outcome(make(plan, TRAINERS["cross-entropy"](plan))) == expected
