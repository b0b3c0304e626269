"""Helpers that measure and format times, memory and floating-point operations."""

import resource
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from topicap.runtime.matmul import library


def operations(work: Callable[[], object]) -> int:
    """Return the floating-point operations of the matmuls in `work()`."""
    packed = (torch.ops.mkl._mkl_linear, torch.ops.mkldnn._linear_pointwise) if library(torch.float32) else ()
    formulas = dict.fromkeys(packed, lambda inputs, *_, out_shape: 2 * inputs[-1] * out_shape.numel())
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        work()
    return counter.get_total_flops()


def peak_bytes(device: torch.device) -> int:
    """Return the peak memory of the GPU or, on a CPU, of the whole process."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def spread(times: Sequence[float]) -> str:
    low, median, high = 1000 * np.percentile(times, [25, 50, 75])
    digits = 2 if median < 10 else 0
    return f"{median:,.{digits}f} ms ({low:,.{digits}f} to {high:,.{digits}f})"


def private_bytes() -> int:
    """Return this process's resident memory without the page cache. This works only on Linux."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status["RssAnon"].split()[0])
