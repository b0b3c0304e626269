"""A stand-in for one GPU, which Python loads into every process when this folder is on PYTHONPATH.

The jobs compute on the CPU, but are scheduled and take their leases as on a machine with a GPU. Each one
appends what it does to the file that ONE_CARD_EVENTS names.
"""

import os
import sys
import time
from pathlib import Path

from topicap.runtime import gpu_sharing, nvidia

nvidia.try_torch = lambda: nvidia.Trial("2.14.1", "13.0", None)
gpu_sharing.visible_gpus = lambda: ["0"]
EVENTS = Path(os.environ["ONE_CARD_EVENTS"])


def record(event):
    with EVENTS.open("a") as file:
        file.write(f"{event} {os.environ['TOPICAP_JOB']}\n")


def wait_for(prefix, count):
    """Hold a job until others have got this far, so that the test does not depend on their speed."""
    deadline = time.monotonic() + 600
    while sum(line.startswith(prefix) for line in EVENTS.read_text().splitlines()) < count:
        assert time.monotonic() < deadline, f"Fewer than {count} jobs reached `{prefix}`."
        time.sleep(0.1)


def watch_jobs():
    from topicap.pipeline.stages.caption_topics import CaptionTopicsStage

    take, release, fit_lda = gpu_sharing.GpuLease.take, gpu_sharing.GpuLease.release, CaptionTopicsStage.run

    def recorded_take(lease):
        indices = take(lease)
        record("shares" if lease.is_shared else "owns")
        if lease.is_shared and os.environ["TOPICAP_JOB"].startswith("captioner"):
            wait_for("shares captioner", 3)
            wait_for("lda-starts", 1)
            if "aoanet" in os.environ["TOPICAP_JOB"]:
                raise RuntimeError("CUDA out of memory. Tried to allocate 20.00 MiB.")
        return indices

    def recorded_release(lease):
        if lease.gpus:
            record("leaves")
        release(lease)

    def recorded_lda(stage, job):
        wait_for("shares captioner", 3)
        record("lda-starts")
        fit_lda(stage, job)

    gpu_sharing.GpuLease.take, gpu_sharing.GpuLease.release = recorded_take, recorded_release
    CaptionTopicsStage.run = recorded_lda


if sys.orig_argv[-1].endswith("run_stage.py"):
    watch_jobs()
