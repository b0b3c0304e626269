"""Training one model in several processes, one for each GPU: starting them, and their communication.

Workers divide each batch between them, so their number changes neither the batch nor its gradient. In a job
with a single process, the functions that communicate return their input.
"""

import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from topicap.runtime.signals import deferred_signals

T = TypeVar("T")
RENDEZVOUS = "TOPICAP_RENDEZVOUS"  # the environment variable with the path of the workers' rendezvous file
GRACE_SECONDS = 5  # after one worker has failed, the others have this long to report their own errors
TIMEOUT = timedelta(hours=2)  # of collective operations; the others wait while the first worker validates


def launch(arguments: list[str], workers: int) -> None:
    """Run `python <arguments>` in `workers` processes and wait for them. Exit if any of them fails.

    torchrun would put them in sessions of their own, where a scheduler's signals do not reach them.
    """
    with tempfile.TemporaryDirectory() as scratch, deferred_signals() as signals:
        shared = os.environ | {RENDEZVOUS: str(Path(scratch, "rendezvous")), "WORLD_SIZE": str(workers)}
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
    """Wait for the workers, pass on any signal, and return the first exit status that is not 0, or 0."""
    deadline = float("inf")
    is_stopping = False
    while True:
        statuses = [process.poll() for process in processes]
        if None not in statuses or time.monotonic() >= deadline:
            return next((status for status in statuses if status), 0)
        if signals and not is_stopping:
            is_stopping = True
            for process in processes:
                process.terminate()
        if any(statuses) and not is_stopping:
            deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
        time.sleep(0.05)


def worker_number() -> int:
    """Return the rank that `launch` gave this process, or 0. It is known before the process group exists."""
    return int(os.environ["RANK"]) if RENDEZVOUS in os.environ else 0


def become_worker() -> None:
    """Make this process exit when its launcher does, and hide its progress unless it is the first worker."""
    if worker_number():
        logging.disable(logging.INFO)

    def follow_launcher() -> None:
        os.read(0, 1)  # Nothing is ever written, so this returns when the launcher is gone.
        os._exit(1)

    threading.Thread(target=follow_launcher, daemon=True).start()


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Join the other workers' process group, if `launch` started any."""
    if RENDEZVOUS not in os.environ:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    size = int(os.environ["WORLD_SIZE"])
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"  # counts and flags go by CPU
    store = dist.FileStore(os.environ[RENDEZVOUS], size)
    dist.init_process_group(backend, store=store, rank=worker_number(), world_size=size, timeout=TIMEOUT)
    yield
    add_up([0])  # a barrier, so that no worker exits while another still needs it
    dist.destroy_process_group()


def count() -> int:
    """Return the number of workers."""
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def share(examples: Sequence[T]) -> Sequence[T]:
    """Return this worker's part of a batch, or all of a batch that has fewer examples than workers."""
    return examples[rank() :: count()] if len(examples) >= count() else examples


def add_up(values: Sequence[float]) -> list[float]:
    """Return each value's sum over the workers."""
    if count() == 1:
        return list(values)
    totals = torch.tensor(values, dtype=torch.float64)
    dist.all_reduce(totals)
    return totals.tolist()


def weighted(mean: Tensor, terms: int) -> Tensor:
    """Return a mean over `terms` values, scaled so that its average over workers is the mean of all values.

    DistributedDataParallel averages gradients with equal weights, but workers' numbers of words differ.
    """
    if count() == 1:
        return mean
    return mean * (terms * count() / add_up([terms])[0])


def from_first(value: Any) -> Any:
    """Return the first worker's value in every worker."""
    box = [value]
    if count() > 1:
        dist.broadcast_object_list(box, device=torch.device("cpu"))
    return box[0]
