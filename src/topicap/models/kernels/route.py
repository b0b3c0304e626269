"""The choice between the CPU code path and the GPU code path, which give the same numbers.

A CPU spends its time on arithmetic, so its path drops finished captions and computes nothing twice. At these
batch sizes a GPU spends its time launching kernels and synchronising, so its path keeps every caption in its
slot to the end, and uses fused kernels.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch
from torch import Tensor

_forced = False


def saves_launches(values: Tensor) -> bool:
    """Return whether to use the GPU code path for this tensor, which minimises kernel launches."""
    return _forced or not values.is_cpu


def has_fused_kernels(values: Tensor) -> bool:
    """Return whether PyTorch has fused recurrent cells and dropout for this tensor's device."""
    return _forced or values.is_cuda


@contextmanager
def gpu_route() -> Iterator[None]:
    """Force the GPU code path on any device within the block, for tests and benchmarks.

    On a CPU, the caller must register its own implementations of the fused cells.
    """
    global _forced
    before, _forced = _forced, True
    try:
        yield
    finally:
        _forced = before


def without_autocast(values: Tensor) -> AbstractContextManager[object]:
    """Return a context manager that turns autocast off for this tensor's device."""
    device = values.device.type
    return torch.autocast(device, enabled=False) if torch.amp.is_autocast_available(device) else nullcontext()


@cache
def zeros(count: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Return a cached vector of zeros, to pass as an operand that a kernel requires. Never modify it."""
    with torch.inference_mode(False):
        return torch.zeros(count, dtype=dtype, device=device)
