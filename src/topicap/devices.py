"""Choosing the device, the threads and the precision that this machine can offer."""

import logging
import os

import torch

from topicap.errors import InputError

log = logging.getLogger(__name__)
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def use_threads(wanted: int) -> int:
    """Give torch the threads that the job was granted, but no more than there are cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(wanted, cores)
    torch.set_num_threads(threads)
    return threads


def choose_device(wanted: str) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wanted == "auto":
        wanted = next(name for name, is_present in present.items() if is_present)
        log.info("No GPU found: using the CPU." if wanted == "cpu" else f"Using the GPU ({wanted}).")
    elif not present[wanted]:
        raise InputError(
            f"compute.device is {wanted!r}, but torch finds no such device. Use 'auto' or 'cpu'."
        )
    return torch.device(wanted)


def choose_precision(wanted: str, device: torch.device) -> torch.dtype:
    """The type for matrix products in training. `auto` takes a short one only where it is not emulated."""
    if wanted != "auto":
        return DTYPES[wanted]
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
    if device.type == "cpu" and torch.cpu.get_capabilities().get("amx_bf16"):
        return torch.bfloat16
    return torch.float32
