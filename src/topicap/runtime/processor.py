"""The CPU's maker and instruction sets."""

from functools import cache
from pathlib import Path


@cache
def _description() -> frozenset[str]:
    """Return the words of the first core's entry in /proc/cpuinfo, which include its vendor and flags."""
    try:
        return frozenset(Path("/proc/cpuinfo").read_text().partition("\n\n")[0].split())
    except OSError:
        return frozenset()


def is_intel() -> bool:
    return "GenuineIntel" in _description()


def has_avx2() -> bool:
    return "avx2" in _description()


def has_avx512() -> bool:
    return "avx512f" in _description()


def has_bf16() -> bool:
    """Return whether the CPU multiplies bf16 numbers in hardware."""
    return not _description().isdisjoint({"amx_bf16", "avx512_bf16"})
