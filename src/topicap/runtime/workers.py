"""Communication between the processes that train one model. With one process, all of it does nothing.

Workers divide each batch between them, so their number changes neither the batch nor its gradient.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from topicap.runtime.launch import MEETING, worker_number

T = TypeVar("T")
PATIENCE = timedelta(hours=2)  # the others wait while the first worker validates


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Join the other workers' process group, if `launch` started any."""
    if MEETING not in os.environ:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    size = int(os.environ["WORLD_SIZE"])
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"  # counts and flags go by CPU
    store = dist.FileStore(os.environ[MEETING], size)
    dist.init_process_group(backend, store=store, rank=worker_number(), world_size=size, timeout=PATIENCE)
    yield
    add_up([0])  # none leaves while another still needs it
    dist.destroy_process_group()


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def share(examples: Sequence[T]) -> Sequence[T]:
    """This worker's part of a batch. One that is too small to divide goes to each of them whole."""
    return examples[rank() :: count()] if len(examples) >= count() else examples


def add_up(values: Sequence[float]) -> list[float]:
    """Each value's sum over the workers."""
    if count() == 1:
        return list(values)
    totals = torch.tensor(values, dtype=torch.float64)
    dist.all_reduce(totals)
    return totals.tolist()


def weighted(mean: Tensor, terms: int) -> Tensor:
    """Scale a mean of this worker's `terms`, so that its average over workers is the mean of all terms."""
    return mean if count() == 1 else mean * (terms * count() / add_up([terms])[0])


def from_first(value: Any) -> Any:
    """The first worker's value."""
    box = [value]
    if count() > 1:
        dist.broadcast_object_list(box, device=torch.device("cpu"))
    return box[0]
