"""The two corrections to Snakemake's Slurm plugin, with scripts in place of Slurm's commands."""

import asyncio
import logging
import os
import subprocess

import pytest

from topicap.pipeline import hooks


def test_a_job_that_slurm_does_not_requeue_counts_as_cancelled(monkeypatch):
    plugin = pytest.importorskip("snakemake_executor_plugin_slurm")
    monkeypatch.setattr(plugin, "query_job_status", plugin.query_job_status)  # restored after the test
    hooks.resubmit_preempted_jobs(plugin)

    def statuses(seconds, command):
        monkeypatch.setattr(hooks, "monotonic", lambda: seconds)
        return asyncio.run(plugin.query_job_status(command, logging.getLogger()))[0]

    both, late = r"printf '1|PREEMPTED\n2|PREEMPTED\n'", hooks.REQUEUE_SECONDS
    assert statuses(0, both) == {"1": "PREEMPTED", "2": "PREEMPTED"}
    assert statuses(40, r"printf '1|PREEMPTED\n2|PENDING\n'") == {"1": "PREEMPTED", "2": "PENDING"}
    assert statuses(80, "false") is None
    assert statuses(late, both) == {"1": "CANCELLED", "2": "PREEMPTED"}


def test_srun_gets_slurm_conf_back(tmp_path, monkeypatch):
    srun = tmp_path / "my bin/srun"
    srun.parent.mkdir()
    srun.write_text('#!/bin/sh\necho "$SLURM_CONF|$1"\n')
    srun.chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(srun.parent))
    monkeypatch.setenv("SLURM_CONF", "/it's here/slurm.conf")
    hooks.keep_slurm_conf()
    hooks.keep_slurm_conf()  # The job that srun starts reads the Snakefile again.
    assert len(os.environ["PATH"].split(os.pathsep)) == 2
    monkeypatch.delenv("SLURM_CONF")
    said = subprocess.run("srun 'a b'", shell=True, capture_output=True, text=True).stdout
    assert said == "/it's here/slurm.conf|a b\n"
