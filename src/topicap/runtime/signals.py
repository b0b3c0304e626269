"""Stopping jobs without losing their work, when they or Snakemake's own process are told to stop.

Snakemake answers SIGTERM by waiting for its jobs to finish, and after SIGKILL they would run on as orphans.
So Snakemake's process holds a lock on a file that every job watches. When the file is renamed or the lock is
freed, the job sends itself SIGTERM, and a training job then writes a checkpoint and exits.
"""

import atexit
import fcntl
import json
import os
import signal
import socket
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic
from types import FrameType

from topicap.io.files import read_json_or_empty

CLEAN_UP_SECONDS = 10  # how long a job that is exiting ignores further signals
FORMAT = 1
WATCHED_FILE = "TOPICAP_WORKFLOW"  # the environment variable that gives jobs the watched file's path
RUNNING = Path(".snakemake", "topicap-running")  # holds a file for each workflow that has not exited
SNAKEMAKE_LOCKS = Path(".snakemake", "locks")
POLL_SECONDS = 0.25


def ending_signals() -> list[signal.Signals]:
    """Return the signals that ask a process to end, except those that it ignores, as under `nohup`."""
    numbers = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    return [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]


def exit_on_signals() -> None:
    """Make the ending signals raise SystemExit, so that a job saves its work and ends its children.

    A job often gets two signals at once, from the terminal and from the workflow. The second one must not
    interrupt the clean-up that the first has started.
    """
    ignore_until = float("-inf")

    def handle(number: int, _: object) -> None:
        nonlocal ignore_until
        if monotonic() >= ignore_until:
            ignore_until = monotonic() + CLEAN_UP_SECONDS
            sys.exit(128 + number)

    for number in ending_signals():
        signal.signal(number, handle)


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yield a list that collects the ending signals, so that the caller can stop at a safe point.

    If the `with` block ends normally, the first signal that it received is raised again.
    """
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return
    before = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in ending_signals()
    }
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])


class Supervisor:
    """Tells the jobs to stop when Snakemake's main process, in which it lives, gets an ending signal."""

    def __init__(self) -> None:
        self.is_stopping = False

    def start(self, has_cluster_jobs: bool) -> None:
        """Lock the watched file and handle signals. Call this after Snakemake has set its own handler."""
        self._has_cluster_jobs = has_cluster_jobs
        self._path = RUNNING.absolute() / f"{uuid.uuid4().hex}.json"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._file = self._path.open("w", encoding="utf-8")
        with suppress(OSError):  # On a file system without locks, jobs still see the file being renamed.
            fcntl.flock(self._file, fcntl.LOCK_EX)
        json.dump({"format": FORMAT, "host": socket.gethostname(), "locks": _snakemake_locks()}, self._file)
        self._file.flush()
        atexit.register(lambda: self._path.unlink(missing_ok=True))
        os.environ[WATCHED_FILE] = str(self._path)
        if threading.current_thread() is threading.main_thread():
            self._stop_scheduling = signal.getsignal(signal.SIGTERM)
            for number in ending_signals():
                signal.signal(number, self._stop)

    def _stop(self, number: int, frame: FrameType | None) -> None:
        if not self.is_stopping:
            self.is_stopping = True
            with suppress(OSError):
                self._path = self._path.rename(self._path.with_suffix(".stopping"))
        elif number != signal.SIGINT:
            return
        if number == signal.SIGINT or self._has_cluster_jobs or not callable(self._stop_scheduling):
            raise KeyboardInterrupt  # Only this makes Snakemake cancel the jobs on a cluster.
        # Snakemake's handler takes a lock that the interrupted thread may be holding.
        threading.Thread(target=self._stop_scheduling, args=(number, frame), daemon=True).start()


def follow_workflow() -> None:
    """Make this job's process stop when the workflow that started it stops."""
    exit_on_signals()
    if WATCHED_FILE in os.environ:
        threading.Thread(target=_watch, args=(Path(os.environ[WATCHED_FILE]),), daemon=True).start()


def _watch(path: Path) -> None:
    while _is_held(path):
        time.sleep(POLL_SECONDS)
    while True:  # The signal is repeated, in case a library swallows the exception that it raises.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        time.sleep(CLEAN_UP_SECONDS + 1)


def unlock_after_kill() -> None:
    """Remove the locks of a Snakemake process that was killed, so that `--unlock` is not needed.

    They are removed only if that process ran on this machine, and no workflow has locked anything since.
    A job that outlived it does no harm, because each run's folder has a lock of its own.
    """
    files = list(RUNNING.glob("*"))
    if any(map(_is_held, files)):
        return
    for file in files:
        record = read_json_or_empty(file)
        if record.get("format") == FORMAT and record.get("host") == socket.gethostname():
            if record.get("locks") == _snakemake_locks():
                for name in record["locks"]:
                    (SNAKEMAKE_LOCKS / name).unlink(missing_ok=True)
            file.unlink(missing_ok=True)


def _is_held(path: Path) -> bool:
    """Return whether the file exists and its workflow is alive. In doubt, return True."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except OSError:
        return True
    return False


def _snakemake_locks() -> dict[str, int]:
    """Return the name and the modification time of each of Snakemake's lock files."""
    try:
        return {path.name: path.stat().st_mtime_ns for path in SNAKEMAKE_LOCKS.iterdir()}
    except FileNotFoundError:
        return {}
