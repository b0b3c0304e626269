"""Stopping the workflow's jobs when Snakemake's own process is told to stop, or is killed.

Snakemake answers SIGTERM by waiting for its jobs to finish, and after SIGKILL they would run on as orphans.
So its process holds a lock on a file that every job watches. When the file is renamed or the lock is freed,
the job sends itself SIGTERM, which a trainer answers with a checkpoint.
"""

import atexit
import fcntl
import json
import os
import signal
import socket
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from types import FrameType

from topicap.io.digests import recall
from topicap.runtime.signals import CLEAN_UP_SECONDS, ending_signals, exit_on_signals

FORMAT = 1
WATCHED_FILE = "TOPICAP_WORKFLOW"  # the environment variable that names the file to a job
RUNNING = Path(".snakemake", "topicap-running")  # holds a file for each workflow that has not exited
SNAKEMAKE_LOCKS = Path(".snakemake", "locks")
POLL_SECONDS = 0.25


class Supervisor:
    """The side of Snakemake's main process."""

    def __init__(self) -> None:
        self.is_stopping = False

    def start(self, has_cluster_jobs: bool) -> None:
        """Take the lock and the signals. Call it after Snakemake's scheduler has set its own handler."""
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
        record = recall(file)
        if record.get("format") == FORMAT and record.get("host") == socket.gethostname():
            if record.get("locks") == _snakemake_locks():
                for name in record["locks"]:
                    (SNAKEMAKE_LOCKS / name).unlink(missing_ok=True)
            file.unlink(missing_ok=True)


def _is_held(path: Path) -> bool:
    """Return whether the file exists and its workflow is alive. If that cannot be told, assume so."""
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
