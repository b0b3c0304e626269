"""Running an artefact's job from the settings frozen in its folder."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from time import monotonic
from typing import Any

from filelock import FileLock, Timeout

from topicap.errors import InputError
from topicap.files import read_stored_json, write_json
from topicap.registry import resolve
from topicap.runs.artefact import FINISHED, FORMAT, SETTINGS, STAGES

log = logging.getLogger(__name__)
LIBRARIES = ("topicap", "torch", "torchvision", "transformers", "pillow", "numpy", "gensim", "pycocoevalcap")


@dataclass(frozen=True)
class Job:
    folder: Path
    stage: str
    settings: dict[str, Any]
    context: dict[str, Any]
    inputs: dict[str, Path]
    threads: int

    @classmethod
    def thaw(cls, folder: Path, threads: int = 1) -> "Job":
        frozen = read_stored_json(folder / SETTINGS, FORMAT)
        inputs = {role: folder.parents[1] / source for role, source in frozen["inputs"].items()}
        return cls(folder, frozen["stage"], frozen["settings"], frozen["context"], inputs, threads)

    @property
    def work_dir(self) -> Path:
        return self.folder.parents[1]

    @property
    def checkpoint(self) -> Path:
        """Where a trainer keeps its rolling checkpoint, until the job has finished."""
        return self.folder / "checkpoint.pt"


def build(done: str | Path, threads: int, log_file: str | Path) -> None:
    """Make the artefact whose marker is `done`. One that is complete is left exactly as it is."""
    folder = Path(done).parent
    with reporting(Path(log_file)), _alone_in(folder):
        if (folder / FINISHED).exists():
            log.info(f"{folder} is complete already.")
        else:
            job, started = Job.thaw(folder, threads), monotonic()
            for leftover in folder.rglob(".*.partial"):
                leftover.unlink()
            resolve(STAGES[job.stage].function)(job)
            versions = {library: version(library) for library in LIBRARIES}
            seconds = round(monotonic() - started, 1)
            write_json(folder / FINISHED, {"format": FORMAT, "seconds": seconds, "versions": versions})
            job.checkpoint.unlink(missing_ok=True)
    Path(done).touch()


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Two workflows may share a work folder. The second waits, and finds the artefact complete."""
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.info(f"Waiting for another job that is building {folder}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def reporting(log_file: Path | None = None) -> Iterator[None]:
    """Send messages to the terminal and a log file. Bad input ends the process with its message alone."""
    logger = logging.getLogger("topicap")
    handlers: list[logging.Handler] = [logging.StreamHandler()]
    if log_file:
        handlers.append(logging.FileHandler(log_file, encoding="utf-8"))
        handlers[-1].setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger.setLevel(logging.INFO)
    logger.handlers, logger.propagate = handlers, False
    try:
        yield
    except InputError as error:
        log.error(f"Error: {error}")
        sys.exit(1)
    except Exception:
        log.exception("The job failed.")
        sys.exit(1)
    finally:
        logger.handlers, logger.propagate = [], True
        for handler in handlers:
            handler.close()
