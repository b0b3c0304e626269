"""Adjusting what Snakemake and its Slurm plugin do: which messages they print, and how jobs are run."""

import logging
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from time import monotonic
from typing import Any

from topicap.io.digests import digest
from topicap.io.files import atomic
from topicap.runtime.signals import Supervisor

NOTHING_TO_DO = "Nothing to be done"  # how Snakemake's message begins when it has no job to run
REQUEUE_SECONDS = 120  # how long Slurm is given to requeue a pre-empted job by itself
SRUN_WRAPPERS = Path(".snakemake", "topicap-srun")


def is_quiet(quiet_about: Collection[str]) -> bool:
    """Return whether Snakemake was given `--quiet` alone, which means `rules progress`, or `--quiet all`."""
    return "all" in quiet_about or {"rules", "progress"} <= set(quiet_about)


class SnakemakeMessages(logging.Filter):
    """A filter for Snakemake's logger, in a run that is not a dry run.

    Under `--quiet`, Snakemake still prints several lines for each job, but it hides which job failed. This
    filter does the opposite. It also calls `on_nothing_to_do`, because Snakemake calls neither `onstart`
    nor `onsuccess` when all targets are up to date.
    """

    def __init__(
        self, quiet_about: Collection[str], supervisor: Supervisor, on_nothing_to_do: Callable[[], None]
    ) -> None:
        super().__init__()
        self.quiet_about = quiet_about
        self.supervisor = supervisor
        self.on_nothing_to_do = on_nothing_to_do

    def filter(self, record: logging.LogRecord) -> bool:
        if str(record.msg).startswith(NOTHING_TO_DO):
            self.on_nothing_to_do()
            return True
        if record.levelno < logging.ERROR:
            return record.levelno != logging.INFO or not is_quiet(self.quiet_about)
        if self.supervisor.is_stopping:
            return False  # Snakemake would report each job that stopped as a failure.
        if is_quiet(self.quiet_about) and hasattr(record, "rule_name"):
            logs = ", ".join(getattr(record, "log", ()))
            print(f"Error in rule {record.rule_name}." + (f" See {logs}." if logs else ""), file=sys.stderr)
        elif "all" in self.quiet_about:
            print(record.msg, file=sys.stderr)
        return True


def resubmit_preempted_jobs(plugin: Any) -> None:
    """Make the Slurm plugin's module treat a job that stays PREEMPTED as cancelled, so that it is retried.

    The plugin counts such a job as running, and waits for Slurm to requeue it. A cluster that cancels
    pre-empted jobs never does, and the workflow would wait for ever. The plugin has no setting for this.
    """
    query_job_status = plugin.query_job_status
    preempted_since: dict[str, float] = {}

    async def query(*arguments: Any, **options: Any) -> Any:
        statuses, seconds = await query_job_status(*arguments, **options)
        for job, status in (statuses or {}).items():  # A query that has failed gives None.
            if status != "PREEMPTED":
                preempted_since.pop(job, None)
            elif monotonic() - preempted_since.setdefault(job, monotonic()) >= REQUEUE_SECONDS:
                statuses[job] = "CANCELLED"
        return statuses, seconds

    plugin.query_job_status = query


def keep_slurm_conf() -> None:
    """Put a wrapper that sets SLURM_CONF before `srun` on the PATH of a Slurm job.

    The plugin removes that variable before it calls `srun`, which on some clusters then finds no controller.
    """
    configuration = os.environ.get("SLURM_CONF")
    srun = shutil.which("srun")
    if not configuration or not srun or SRUN_WRAPPERS.name in Path(srun).parts:
        return
    script = f'#!/bin/sh\nSLURM_CONF={shlex.quote(configuration)} exec {shlex.quote(srun)} "$@"\n'
    wrapper = SRUN_WRAPPERS.absolute() / digest(script)[:12] / "srun"
    if not wrapper.exists():
        with atomic(wrapper) as scratch:
            scratch.write_text(script, encoding="utf-8")
            scratch.chmod(0o755)
    os.environ["PATH"] = f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}"
