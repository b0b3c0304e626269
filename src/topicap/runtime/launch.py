"""Running one training job as several processes, one for each GPU."""

import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from topicap.runtime.signals import deferred_signals

MEETING = "TOPICAP_MEETING"  # names the file through which the workers find each other
GRACE_SECONDS = 5  # for the others to report, once one worker has failed


def launch(arguments: list[str], workers: int) -> None:
    """Run `python <arguments>` that many times, and end as they do.

    torchrun would put them in sessions of their own, where a scheduler's signals do not reach them.
    """
    with tempfile.TemporaryDirectory() as scratch, deferred_signals() as signals:
        shared = os.environ | {MEETING: str(Path(scratch, "meeting")), "WORLD_SIZE": str(workers)}
        started = [
            subprocess.Popen(
                [sys.executable, *arguments], stdin=subprocess.PIPE, env=shared | {"RANK": str(n)}
            )
            for n in range(workers)
        ]
        try:
            status = _wait(started, signals)
        finally:
            for process in started:
                process.kill()
                process.communicate()
        if status:
            sys.exit(max(status, 1))


def _wait(processes: list[subprocess.Popen[bytes]], signals: list[int]) -> int:
    deadline, told = float("inf"), False
    while None in (statuses := [process.poll() for process in processes]) and time.monotonic() < deadline:
        if signals and not told:
            told = True
            for process in processes:
                process.terminate()
        if any(statuses) and not told:
            deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
        time.sleep(0.05)
    return next((status for status in statuses if status), 0)


def worker_number() -> int:
    """Which of a job's processes this is."""
    return int(os.environ["RANK"]) if MEETING in os.environ else 0


def become_worker() -> None:
    """Only the first worker reports progress, and none outlives its launcher."""
    if worker_number():
        logging.disable(logging.INFO)

    def follow_launcher() -> None:
        os.read(0, 1)  # nothing is ever written, so this returns when the launcher is gone
        os._exit(1)

    threading.Thread(target=follow_launcher, daemon=True).start()
