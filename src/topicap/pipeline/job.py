"""A job: filling one run's folder, alone in it and on the devices that it was granted."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from time import monotonic
from typing import Any

from filelock import FileLock, Timeout

from topicap.io.digests import recall
from topicap.io.errors import Diverged
from topicap.io.files import write_json, write_text
from topicap.pipeline import cache
from topicap.pipeline.continuation import take_over_shorter_run
from topicap.pipeline.stage import Job, Stage, TorchStage, TrainingStage
from topicap.pipeline.stores import StoreStage
from topicap.runtime.gpu_lease import lease
from topicap.runtime.launch import launch
from topicap.runtime.reporting import MILESTONE, reporting
from topicap.runtime.supervisor import follow_workflow
from topicap.training.curve import best_epoch, read_curve

log = logging.getLogger(__name__)


def run_rule(cls: type[Stage], snakemake: Any) -> None:
    """For a script in `workflow/scripts/`, with the object that Snakemake gives it."""
    follow_workflow()
    job = Job(Path(snakemake.output[0]).parent, snakemake.threads)
    run_job(cls, job, Path(snakemake.log[0]), snakemake.resources.get("gpu", 0))


def run_job(cls: type[Stage], job: Job, log_file: Path, gpus: int = 1) -> None:
    """A finished run is left exactly as it is."""
    with reporting(log_file), _alone_in(job.folder):
        if cache.is_finished(cls, job.folder, cache.stored_inputs(job.folder)):
            log.info(f"{job.folder} is finished already.")
        else:
            try:
                _fill(cache.read_stage(cls, job.folder), job, gpus, log_file)
            except Diverged as error:
                if not recall(job.folder / cache.SETTINGS).get("trial"):
                    raise
                write_json(job.folder / cache.DIVERGED, {"message": str(error)})
                log.warning(f"{error} The sweep goes on without this trial.")
        write_text(job.folder / cache.MARKER, cache.build_id(job.folder))


def _fill(stage: Stage, job: Job, gpus: int, log_file: Path) -> None:
    started = monotonic()
    cache.clear_damage(stage, job.folder)
    if isinstance(stage, TrainingStage):
        take_over_shorter_run(stage, job.folder)
    if isinstance(stage, TorchStage):
        for message in filter(None, map(cache.divergence, stage.inputs.values())):
            raise Diverged(message)
        _run_on_devices(stage, job, gpus, log_file)
    else:
        stage.run(job)
    seconds = monotonic() - started
    cache.finish(stage, job.folder, seconds)
    _report_milestone(stage, job.folder, seconds)


def _report_milestone(stage: Stage, folder: Path, seconds: float) -> None:
    """Log one line for a finished feature store or captioner, which is all that `--quiet` shows of a job."""
    name = folder.name.rpartition("-")[0]
    duration = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
    if isinstance(stage, StoreStage):
        log.info(f"Stored the features {name} in {duration}.", extra=MILESTONE)
    elif isinstance(stage, TrainingStage) and stage.criterion == "val_cider":
        best = best_epoch(read_curve(folder))["val_cider"]
        verb = "Trained" if stage.epochs else "Built"
        log.info(f"{verb} {name} in {duration}: validation CIDEr {best:.1f}.", extra=MILESTONE)


def _run_on_devices(stage: TorchStage, job: Job, granted: int, log_file: Path) -> None:
    wanted = stage.compute.gpus if stage.several_gpus else 1
    on_cpu = stage.compute.device == "cpu"
    with nullcontext(wanted) if on_cpu else lease(max(1, min(wanted, granted))) as workers:
        if 1 < wanted > workers:
            log.warning(
                f"compute.gpus is {wanted}, but this job has {workers}: see `--resources gpu=` and "
                "CUDA_VISIBLE_DEVICES. The batches stay the same."
            )
        if workers < 2:
            return stage.run(job)
        threads = str(max(1, job.threads // workers))
        try:
            return launch(["-m", "topicap.pipeline.worker", str(job.folder), threads, str(log_file)], workers)
        except SystemExit:
            if message := cache.divergence(job.folder):
                raise Diverged(message) from None
            raise


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Two workflows may share a work folder. The second waits, and finds the run finished."""
    lock = FileLock(folder / cache.LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.info(f"Waiting for another job that is filling {folder}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
