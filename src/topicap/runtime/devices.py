"""Choosing torch's device, number of threads and precision, and timing work on a device."""

import ctypes
import logging
import os
import platform
from collections.abc import Callable, Sequence
from time import perf_counter

import numpy as np
import torch

from topicap.io.errors import InputError
from topicap.runtime import processor
from topicap.runtime.matmul import linear
from topicap.runtime.workers import worker_number

log = logging.getLogger(__name__)
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h
CACHED_KERNELS = 4_096


def use_threads(wanted: int) -> int:
    """Set torch's number of threads to `wanted`, or to the number of cores if that is less. Return it."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(wanted, cores)
    torch.set_num_threads(threads)
    return threads


def tune_for_steps() -> None:
    """Speed up a process that runs the same step many times. Call this before the first tensor operation.

    It changes the whole process, so only jobs and the command line call it.
    """
    # oneDNN compiles a kernel for each shape of matmul, and by default caches fewer than one step uses.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", str(CACHED_KERNELS))
    # By default glibc returns each large freed block to the system, which zeroes it again in the next step.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    # Adam's averages for rare words decay into denormal numbers, which are slow.
    torch.set_flush_denormal(True)


def seed_generators(entropy: Sequence[int], device: torch.device) -> None:
    """Seed the CPU's and the device's generators. Unlike `torch.manual_seed`, this is fast."""
    seed = int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0])
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


def send(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Return a CPU tensor's copy on the device, without waiting for a GPU's queued kernels."""
    return values.to(device, non_blocking=device.type == "cuda")


def choose_device(wanted: str) -> torch.device:
    """Return the device that `compute.device` names. `auto` takes CUDA if it is there, or else the CPU.

    Apple's MPS is used only on request. It is untested, and it cannot pool a feature map to a grid that does
    not divide it evenly.
    """
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wanted == "auto":
        wanted = "cuda" if present["cuda"] else "cpu"
        log.info("Using the GPU (cuda)." if present["cuda"] else "No CUDA GPU found: using the CPU.")
    elif not present.get(wanted):
        raise InputError(
            f"compute.device is {wanted!r}, but torch finds no such device. Use 'auto' or 'cpu'."
        )
    return torch.device(wanted, worker_number()) if wanted == "cuda" else torch.device(wanted)


def choose_precision(wanted: str, device: torch.device) -> torch.dtype:
    """Return the autocast dtype for training. `auto` takes half precision where the hardware has it."""
    if wanted != "auto":
        return DTYPES[wanted]
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        if major >= 8:  # Ampere and later
            return torch.bfloat16
        if major == 7:  # Volta and Turing
            return torch.float16
    if device.type == "cpu" and processor.has_bf16():
        return torch.bfloat16
    return torch.float32


def inference_precision(wanted: str, device: torch.device) -> torch.dtype:
    """Return the autocast dtype for extraction and decoding: bf16 on a CPU that has it, or else fp32."""
    if wanted in ("auto", "bf16") and device.type == "cpu" and processor.has_bf16():
        return torch.bfloat16
    return torch.float32


def computing_in(precision: torch.dtype, device: torch.device) -> torch.autocast:
    """Return the autocast context for this precision. In fp32 it is disabled."""
    return torch.autocast(device.type, precision, enabled=precision != torch.float32)


def seconds(work: Callable[[], object], device: torch.device) -> float:
    """Call `work`, and return the seconds until the device has finished it."""
    wait = torch.get_device_module(device).synchronize
    wait()
    started = perf_counter()
    work()
    wait()
    return perf_counter() - started


def matmul_flops(device: torch.device, precision: torch.dtype, side: int) -> float:
    """Return the device's FLOP/s in a matmul of two square matrices, as the best of eight."""
    matrix = torch.ones(side, side, device=device, dtype=precision)
    return 2 * side**3 / min(seconds(lambda: linear(matrix, matrix), device) for _ in range(8))
