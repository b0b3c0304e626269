"""What kind of CPU this is."""

from functools import cache
from pathlib import Path


@cache
def _description() -> frozenset[str]:
    """The words that Linux has for the first core, among them its maker and its instruction sets."""
    try:
        return frozenset(Path("/proc/cpuinfo").read_text().partition("\n\n")[0].split())
    except OSError:
        return frozenset()


def is_intel() -> bool:
    return "GenuineIntel" in _description()


def has_avx512() -> bool:
    return "avx512f" in _description()


def has_bf16() -> bool:
    """Whether it multiplies bf16 numbers in hardware."""
    return not _description().isdisjoint({"amx_bf16", "avx512_bf16"})
