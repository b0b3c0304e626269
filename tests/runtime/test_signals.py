"""Jobs follow the workflow's process, and its locks are removed only when that is safe."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from topicap.runtime.signals import RUNNING, SNAKEMAKE_LOCKS, unlock_after_kill

LOCK = SNAKEMAKE_LOCKS / "0.output.lock"
JOB = """
import time
from topicap.runtime.signals import follow_workflow
follow_workflow()
try:
    print("started", flush=True)
    time.sleep(600)
except SystemExit:
    print("job cleaned up")
"""
WORKFLOW = f"""
import signal, subprocess, sys
from topicap.runtime.signals import Supervisor
signal.signal(signal.SIGTERM, lambda *_: print("scheduler told", flush=True))
signal.signal(signal.SIGHUP, signal.SIG_IGN if "nohup" in sys.argv else signal.SIG_DFL)
supervisor = Supervisor()
supervisor.start(has_cluster_jobs="cluster" in sys.argv)
job = subprocess.Popen([sys.executable, "-c", {JOB!r}])
try:
    job.wait()
except KeyboardInterrupt:
    print("cluster jobs cancelled", flush=True)
print("hang-up ignored:", signal.getsignal(signal.SIGHUP) == signal.SIG_IGN)
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SNAKEMAKE_LOCKS.mkdir(parents=True)
    LOCK.write_text("results/table2.csv\n")
    started = []

    def start(*options):
        command = [sys.executable, "-c", WORKFLOW, *options]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        assert started[-1].stdout.readline() == "started\n"
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def stop(process, number):
    process.send_signal(number)
    return process.communicate(timeout=300)[0]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_a_signal_reaches_the_scheduler_and_the_job(start, number):
    said = stop(start(), number)
    assert "scheduler told" in said and "job cleaned up" in said and not list(RUNNING.iterdir())


def test_with_a_cluster_the_signal_becomes_the_interrupt_that_cancels_its_jobs(start):
    said = stop(start("cluster"), signal.SIGTERM)
    assert "cluster jobs cancelled" in said and "job cleaned up" in said


def test_nohup_still_works(start):
    assert "hang-up ignored: True" in stop(start("nohup"), signal.SIGTERM)


def test_a_killed_workflow_leaves_no_job_and_only_then_is_its_lock_removed(start):
    workflow = start()
    unlock_after_kill()
    assert LOCK.exists()
    assert "job cleaned up" in stop(workflow, signal.SIGKILL)
    unlock_after_kill()
    assert not LOCK.exists()


@pytest.mark.parametrize("doubt", ["another machine", "a later lock"])
def test_a_lock_that_may_be_in_use_stays(start, doubt):
    stop(start(), signal.SIGKILL)
    if doubt == "another machine":
        (record,) = RUNNING.iterdir()
        record.write_text(json.dumps(json.loads(record.read_text()) | {"host": "another"}))
    else:
        Path(SNAKEMAKE_LOCKS, "1.output.lock").touch()
    unlock_after_kill()
    assert LOCK.exists()
