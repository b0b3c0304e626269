"""Which of two routes a step takes. Both give the same numbers.

A CPU's time goes to arithmetic, so its route drops finished captions and computes nothing twice. At these
batch sizes a GPU's time goes to launching kernels and to waiting for results, so its route keeps every
caption in its slot to the end, and uses fused kernels.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch
from torch import Tensor

_forced = False


def saves_launches(values: Tensor) -> bool:
    """Whether work on this tensor takes the GPU's route."""
    return _forced or not values.is_cpu


def has_fused_kernels(values: Tensor) -> bool:
    """Whether torch has its fused recurrent cells and dropout for this tensor's device."""
    return _forced or values.is_cuda


@contextmanager
def gpu_route() -> Iterator[None]:
    """Take the GPU's route on any device, to count or test it. The caller supplies the fused cells."""
    global _forced
    before, _forced = _forced, True
    try:
        yield
    finally:
        _forced = before


def without_autocast(values: Tensor) -> AbstractContextManager[object]:
    device = values.device.type
    return torch.autocast(device, enabled=False) if torch.amp.is_autocast_available(device) else nullcontext()


@cache
def zeros(count: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """For a kernel that needs an operand which we do not. They are shared, so never write to them."""
    with torch.inference_mode(False):
        return torch.zeros(count, dtype=dtype, device=device)
