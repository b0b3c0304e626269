"""Running an artefact's job from the settings frozen in its folder."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from time import monotonic
from typing import Any

from filelock import FileLock, Timeout

from topicap.io.files import read_stored_json, write_json
from topicap.pipeline.artefact import FINISHED, FORMAT, LOCK, SETTINGS, SEVERAL_GPUS, STAGES
from topicap.runtime.gpu_lease import lease
from topicap.runtime.launch import launch
from topicap.runtime.reporting import reporting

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

    def run(self) -> None:
        resolve_name(STAGES[self.stage].function)(self)


def build(done: str | Path, threads: int, log_file: str | Path, gpus: int = 1) -> None:
    """Make the artefact whose marker is `done`. One that is complete is left exactly as it is."""
    folder = Path(done).parent
    with reporting(Path(log_file)), _alone_in(folder):
        if (folder / FINISHED).exists():
            log.info(f"{folder} is complete already.")
        else:
            job, started = Job.thaw(folder, threads), monotonic()
            for leftover in [*folder.glob(".*.partial"), *folder.glob("model/.*.partial")]:
                leftover.unlink()
            _run_on_devices(job, gpus, log_file)
            versions = {library: version(library) for library in LIBRARIES}
            seconds = round(monotonic() - started, 1)
            write_json(folder / FINISHED, {"format": FORMAT, "seconds": seconds, "versions": versions})
            job.checkpoint.unlink(missing_ok=True)
    Path(done).touch()


def _run_on_devices(job: Job, granted: int, log_file: str | Path) -> None:
    if "compute" not in job.context:
        return job.run()
    compute = job.context["compute"]
    wanted = compute.get("gpus", 1) if job.stage in SEVERAL_GPUS else 1
    on_cpu = compute["device"] == "cpu"
    with nullcontext(wanted) if on_cpu else lease(max(1, min(wanted, granted))) as workers:
        if 1 < wanted > workers:
            log.warning(
                f"compute.gpus is {wanted}, but this job has {workers}: see `--resources gpu=` and "
                "CUDA_VISIBLE_DEVICES. The batches stay the same."
            )
        if workers < 2:
            return job.run()
        threads = str(max(1, job.threads // workers))
        return launch(["-m", "topicap.pipeline.worker", str(job.folder), threads, str(log_file)], workers)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Two workflows may share a work folder. The second waits, and finds the artefact complete."""
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.info(f"Waiting for another job that is building {folder}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
