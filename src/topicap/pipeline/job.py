"""Running one job: locking its run's folder, giving it its GPUs, running the stage, and recording the end.

`python -m topicap.pipeline.job FOLDER THREADS LOG` runs one worker of a job that trains in several processes.
"""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any

from filelock import FileLock, Timeout

from topicap.io.errors import Diverged, InputError
from topicap.io.files import read_json_or_empty, write_json, write_text
from topicap.io.progress import JOB_NAME
from topicap.pipeline import cache
from topicap.pipeline.registry import STAGES
from topicap.pipeline.stage import Job, Stage, TorchStage, TrainingStage
from topicap.pipeline.stores import StoreStage
from topicap.runtime.gpu_sharing import VISIBLE, GpuBudget, GpuLease, GpuRequest, is_gpu_full
from topicap.runtime.process import configure_process
from topicap.runtime.reporting import MILESTONE, reporting
from topicap.runtime.signals import WATCHED_FILE, follow_workflow
from topicap.training.curve import best_epoch, read_curve

log = logging.getLogger(__name__)
RESTARTED = "TOPICAP_RESTARTED"  # the environment variable of a job that has run out of memory while sharing


def run_rule(snakemake: Any) -> None:
    """Run the job that Snakemake describes in the object that it gives to a script."""
    configure_process()
    follow_workflow()
    job = Job(Path(snakemake.output[0]).parent, snakemake.threads)
    request = _gpu_request(snakemake.resources.get("gpu", 0))
    if not run_job(STAGES[job.folder.parent.name], job, Path(snakemake.log[0]), request):
        # Only a new process frees all GPU memory, including the CUDA context, while the job waits.
        os.environ[RESTARTED] = "1"
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _gpu_request(granted: int) -> GpuRequest:
    """Return the request of a job to which Snakemake has granted this much of the resource `gpu`."""
    workflow = Path(os.environ.get(WATCHED_FILE, "")).stem
    budget = GpuBudget.from_environment()
    if budget is None:  # The resource counts whole GPUs, as it does on a cluster.
        return GpuRequest(max(1, granted), workflow=workflow)
    shares = granted < budget.jobs_per_gpu and RESTARTED not in os.environ
    return GpuRequest(
        count=max(1, granted // budget.jobs_per_gpu),
        max_jobs=budget.jobs_per_gpu if shares else 1,
        workflow=workflow,
        workflow_gpus=budget.gpus,
    )


def run_job(cls: type[Stage], job: Job, log_file: Path, request: GpuRequest | None = None) -> bool:
    """Make the run in `job.folder`, unless it is finished. On an error, log it and exit.

    Return False if the job ran out of memory on a shared GPU, and must run again with a GPU to itself.
    """
    lease = GpuLease(request or GpuRequest())
    name = f"{cls.rule} {cache.name_of(job.folder)}"
    with _environment(JOB_NAME, name), reporting(log_file), _lock(job.folder):
        try:
            if cache.is_finished(cls, job.folder, cache.stored_inputs(job.folder)):
                log.info(f"{job.folder} is finished already.")
            else:
                _make_run(cache.read_stage(cls, job.folder), job, lease, log_file)
        except Diverged as error:
            if not read_json_or_empty(job.folder / cache.SETTINGS).get("trial"):
                raise
            write_json(job.folder / cache.DIVERGED, {"message": str(error)})
            log.warning(f"{error} The sweep continues without this trial.")
        except Exception as error:
            if not is_gpu_full(error):
                raise
            if not lease.is_shared:
                raise InputError(
                    f"The GPU has no room for {name}, although no other topicap job shares it. Check "
                    "`nvidia-smi` for other programs, or lower the recipe's batch size or "
                    f"compute.batch_images. torch said: {error}"
                ) from error
            log.warning(
                f"The shared GPU has no room for {name}. The job will resume when it has a GPU to itself. "
                "If this happens often, lower compute.jobs_per_gpu."
            )
            return False
        finally:
            lease.release()
        write_text(job.folder / cache.MARKER, cache.build_id(job.folder))
    return True


def _make_run(stage: Stage, job: Job, lease: GpuLease, log_file: Path) -> None:
    started = monotonic()
    cache.clear_damage(stage, job.folder)
    if isinstance(stage, TrainingStage):
        cache.continue_shorter_run(stage, job.folder)
    if isinstance(stage, TorchStage):
        for source in stage.inputs.values():
            if message := cache.divergence(source):
                raise Diverged(message)
        _run_torch_stage(stage, job, lease, log_file)
    else:
        stage.run(job)
    seconds = monotonic() - started
    cache.finish(stage, job.folder, seconds)
    _report_milestone(stage, job.folder, seconds)


def _run_torch_stage(stage: TorchStage, job: Job, lease: GpuLease, log_file: Path) -> None:
    """Run the stage on the CPU, on one GPU that it may share, or on GPUs of its own."""
    job = replace(job, needs_gpu=read_json_or_empty(job.folder / cache.SETTINGS).get("needs_gpu", False))
    wanted = stage.compute.gpus if stage.several_gpus else 1
    if stage.compute.device == "cpu":
        _run_in_processes(stage, job, wanted, log_file)
    elif stage.shares_gpu and lease.request.count == 1:
        # The stage takes the lease itself, in `set_up_device`, after it has loaded its data.
        _warn_of_fewer_gpus(wanted, 1)
        _run_in_processes(stage, replace(job, lease=lease), 1, log_file)
    else:
        # Workers and the detector are other processes, which learn of their GPUs from the environment.
        lease.take()
        _warn_of_fewer_gpus(wanted, len(lease.gpus))
        with _environment(VISIBLE, ",".join(lease.gpus) or None):
            _run_in_processes(stage, job, min(wanted, len(lease.gpus)), log_file)


def _warn_of_fewer_gpus(wanted: int, granted: int) -> None:
    if wanted > max(1, granted):
        log.warning(
            f"compute.gpus is {wanted}, but this job has {granted}. Check `--resources gpu=` and "
            "CUDA_VISIBLE_DEVICES. The batch size stays the same."
        )


def _run_in_processes(stage: TorchStage, job: Job, processes: int, log_file: Path) -> None:
    """Run the stage in this process or, if there are several, in workers that share the job's threads."""
    from topicap.runtime.devices import tune_for_steps, use_threads
    from topicap.runtime.workers import launch

    if processes < 2:
        tune_for_steps()
        use_threads(job.threads)
        stage.run(job)
        return
    threads = max(1, job.threads // processes)
    try:
        launch(["-m", "topicap.pipeline.job", str(job.folder), str(threads), str(log_file)], processes)
    except SystemExit:
        if message := cache.divergence(job.folder):
            raise Diverged(message) from None
        raise


def _run_worker(job: Job, log_file: Path) -> None:
    configure_process()
    from topicap.runtime.workers import become_worker

    become_worker()
    with reporting(log_file):
        stage = cache.read_stage(STAGES[job.folder.parent.name], job.folder)
        assert isinstance(stage, TorchStage)
        try:
            _run_in_processes(stage, job, 1, log_file)
        except Diverged as error:  # The job that started the workers decides what follows.
            write_json(job.folder / cache.DIVERGED, {"message": str(error)})
            raise


def _report_milestone(stage: Stage, folder: Path, seconds: float) -> None:
    """Log one line for a finished feature store or captioner, which is all that `--quiet` shows of a job."""
    name = cache.name_of(folder)
    duration = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
    if isinstance(stage, StoreStage):
        log.info(f"Stored the features {name} in {duration}.", extra=MILESTONE)
    elif isinstance(stage, TrainingStage) and stage.criterion == "val_cider":
        best = best_epoch(read_curve(folder))["val_cider"]
        verb = "Trained" if stage.epochs else "Built"
        log.info(f"{verb} {name} in {duration}: validation CIDEr {best:.1f}.", extra=MILESTONE)


@contextmanager
def _lock(folder: Path) -> Iterator[None]:
    """Lock a run's folder. If two workflows need the same run, the second waits and finds it finished."""
    lock = FileLock(folder / cache.LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.info(f"Waiting for another job that is writing to {folder}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _environment(name: str, value: str | None) -> Iterator[None]:
    """Set an environment variable within a `with` block. None leaves the variable as it is."""
    before = os.environ.get(name)
    if value is not None:
        os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = before


if __name__ == "__main__":
    _run_worker(Job(Path(sys.argv[1]), int(sys.argv[2])), Path(sys.argv[3]))
