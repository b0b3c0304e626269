"""Dividing a machine's GPUs and cores among the workflow's jobs.

Two mechanisms work together. A `GpuBudget` tells Snakemake how many jobs to start, and with how many
threads. Snakemake only counts jobs, so each job then takes a `GpuLease`, which decides which GPU it uses.
"""

import fcntl
import json
import logging
import os
import tempfile
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, NamedTuple

from filelock import FileLock

from topicap.runtime.settings import ComputeSettings

log = logging.getLogger(__name__)
VISIBLE = "CUDA_VISIBLE_DEVICES"
BUDGET = "TOPICAP_GPU_BUDGET"  # the environment variable through which jobs get their workflow's budget
POLL_SECONDS = 1.0

# These three decide `compute.jobs_per_gpu: auto`. They are estimates, and have not been timed on a GPU.
MAX_JOBS_PER_GPU = 3
MIB_PER_JOB = 3_500  # the papers' largest model with its Adam state, activations and CUDA context
CORES_PER_JOB = 2  # one launches kernels, and the other loads batches

# CUDA and its libraries report a full GPU in these words. The last is from a GPU in exclusive mode.
GPU_FULL_MESSAGES = (
    "CUDA out of memory",
    "CUDA error: out of memory",
    "_STATUS_ALLOC_FAILED",
    "_STATUS_NOT_INITIALIZED",
    "_DEVICE_ALLOCATION_FAILED",
    "busy or unavailable",
)


@dataclass(frozen=True)
class GpuBudget:
    """The GPUs and cores that one workflow gives to its GPU jobs.

    Each GPU has `jobs_per_gpu` slots. A job that shares a GPU takes one slot, and any other takes them all.
    """

    gpus: int
    jobs_per_gpu: int
    cores: int  # for all GPU jobs together; the other cores stay free for CPU jobs

    @property
    def slots(self) -> int:
        return self.gpus * self.jobs_per_gpu

    def slots_for(self, gpus: int, can_share: bool) -> int:
        """Return the number of slots for a job that asks for `gpus` GPUs."""
        gpus = min(gpus, self.gpus)
        if can_share and gpus == 1:
            return 1
        return gpus * self.jobs_per_gpu

    def threads_for(self, slots: int) -> int:
        """Return the number of threads for a job that has `slots` slots."""
        return max(1, self.cores * slots // self.slots)

    def pass_to_jobs(self) -> None:
        os.environ[BUDGET] = json.dumps(asdict(self))

    @classmethod
    def from_environment(cls) -> "GpuBudget | None":
        """Return the budget of the workflow that started this job, or None if it has none."""
        return cls(**json.loads(os.environ[BUDGET])) if BUDGET in os.environ else None


def plan_budget(
    compute: ComputeSettings, memories_mib: Sequence[int | None], cores: int, max_gpus: int | None
) -> GpuBudget | None:
    """Return the budget for GPUs with these amounts of memory, or None if there is no GPU.

    `cores` and `max_gpus` are the values of Snakemake's `--cores` and `--resources gpu=`.
    """
    if not memories_mib:
        return None
    gpus = min(len(memories_mib), max_gpus or len(memories_mib))
    gpu_cores = cores - (cores + 1) // 4  # about a quarter of the cores is left to LDA, importing and scoring
    if compute.jobs_per_gpu != "auto":
        return GpuBudget(gpus, compute.jobs_per_gpu, gpu_cores)
    limits = [MAX_JOBS_PER_GPU, gpu_cores // (gpus * min(CORES_PER_JOB, compute.threads))]
    limits += [memory // MIB_PER_JOB for memory in memories_mib if memory is not None]
    return GpuBudget(gpus, max(1, min(limits)), gpu_cores)


@dataclass(frozen=True)
class GpuRequest:
    """What one job asks for."""

    count: int = 1
    max_jobs: int = 1  # on its GPU, itself included
    workflow: str = ""  # an id that all jobs of one `snakemake` command have in common
    workflow_gpus: int | None = None  # the maximum number of GPUs that those jobs may use together


class Holder(NamedTuple):
    """A running job's GPUs."""

    gpus: list[str]
    request: GpuRequest


def choose_gpus(gpus: Sequence[str], holders: Sequence[Holder], request: GpuRequest) -> list[str]:
    """Return the least busy GPUs that have room for the request, or an empty list if the job must wait."""
    jobs_on = {gpu: [holder.request for holder in holders if gpu in holder.gpus] for gpu in gpus}
    in_use = {gpu for gpu in gpus if any(job.workflow == request.workflow for job in jobs_on[gpu])}
    chosen = []
    for gpu in sorted(gpus, key=lambda gpu: len(jobs_on[gpu])):
        has_room = all(len(jobs_on[gpu]) < job.max_jobs for job in (request, *jobs_on[gpu]))
        is_allowed = request.workflow_gpus is None or len(in_use | {gpu}) <= request.workflow_gpus
        if has_room and is_allowed:
            chosen.append(gpu)
            in_use.add(gpu)
        if len(chosen) == min(request.count, len(gpus)):
            return chosen
    return []


class GpuLease:
    """One job's place on the machine's GPUs.

    A lease is a locked file in a folder that all of the user's jobs read, so a killed job's lease ends too.
    """

    def __init__(self, request: GpuRequest) -> None:
        self.request = request
        self.gpus: list[str] = []  # as CUDA_VISIBLE_DEVICES names them
        self._file: IO[str] | None = None

    @property
    def is_shared(self) -> bool:
        return bool(self.gpus) and self.request.max_jobs > 1

    def take(self) -> list[int]:
        """Wait for room, and return torch's indices of the GPUs. The list is empty if there is no GPU."""
        visible = visible_gpus()
        if visible and not self.gpus:
            folder = _lease_folder()
            # The workflow's later jobs queue behind this one, or a job that needs a whole GPU would starve.
            with FileLock(folder / f"queue-{self.request.workflow}"):
                if not self._try_to_take(folder, visible):
                    log.info("Waiting for other jobs to make room on a GPU.")
                    while not self._try_to_take(folder, visible):
                        time.sleep(POLL_SECONDS)
        return [visible.index(gpu) for gpu in self.gpus]

    def release(self) -> None:
        if self._file:
            Path(self._file.name).unlink(missing_ok=True)
            self._file.close()
        self.gpus, self._file = [], None

    def _try_to_take(self, folder: Path, visible: list[str]) -> bool:
        with FileLock(folder / "choosing"):
            self.gpus = choose_gpus(visible, _read_holders(folder), self.request)
            if self.gpus:
                self._file = (folder / f"{uuid.uuid4().hex}.json").open("w", encoding="utf-8")
                fcntl.flock(self._file, fcntl.LOCK_EX)
                json.dump({"gpus": self.gpus, "request": asdict(self.request)}, self._file)
                self._file.flush()
        return bool(self.gpus)


def _lease_folder() -> Path:
    # Slurm gives each of its jobs GPUs of its own, and numbers them from 0 in every job.
    allocation = os.environ.get("SLURM_JOB_ID", "local")
    folder = Path(tempfile.gettempdir(), f"topicap-gpus-{os.getuid()}", allocation)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _read_holders(folder: Path) -> list[Holder]:
    """Return the leases of the running jobs, and delete those that killed jobs have left."""
    holders = []
    for path in folder.glob("*.json"):
        with suppress(FileNotFoundError), path.open(encoding="utf-8") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                stored = json.load(file)
                holders.append(Holder(stored["gpus"], GpuRequest(**stored["request"])))
            else:
                path.unlink()
    return holders


def visible_gpus() -> list[str]:
    """Return the names of the GPUs that this process may use. torch counts them without starting CUDA."""
    import torch

    count = torch.cuda.device_count()
    if VISIBLE in os.environ:
        return [name.strip() for name in os.environ[VISIBLE].split(",")][:count]
    return [str(number) for number in range(count)]


def is_gpu_full(error: BaseException | None) -> bool:
    """Return whether the error, or one that caused it, says that the GPU has no room."""
    while error:
        if any(message in str(error) for message in GPU_FULL_MESSAGES):
            return True
        error = error.__cause__ or error.__context__
    return False
