"""The CPU's maker and instruction sets, and the OpenMP setting that suits a shared CPU."""

import os
from functools import cache
from pathlib import Path

SPIN_COUNT = 5_000


@cache
def _description() -> frozenset[str]:
    """Return the words of the first core's entry in /proc/cpuinfo, which include its vendor and flags."""
    try:
        return frozenset(Path("/proc/cpuinfo").read_text().partition("\n\n")[0].split())
    except OSError:
        return frozenset()


def is_intel() -> bool:
    return "GenuineIntel" in _description()


def has_avx512() -> bool:
    return "avx512f" in _description()


def has_bf16() -> bool:
    """Return whether the CPU multiplies bf16 numbers in hardware."""
    return not _description().isdisjoint({"amx_bf16", "avx512_bf16"})


def limit_spinning() -> None:
    """Shorten the time for which torch's threads busy-wait for each other, unless the user has set it.

    By default, GNU OpenMP spins for 300,000 iterations, which is several milliseconds. Beside another busy
    process, the awaited thread is often not running, and every small operation then takes that long. Never
    spinning is slow on an idle machine. A short spin suits both cases, and does not change any result.

    OpenMP reads the setting when torch is imported, so call this first. It changes the environment, so only
    the command line and jobs call it.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPIN_COUNT))
