"""Process-wide settings for topicap's own commands and jobs.

The library never applies them for longer than a `with` block, so a program that calls `topicap.load` keeps
its own settings.
"""

import gc
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

SPIN_COUNT = 5_000


def configure_process() -> None:
    """Set up a process that belongs to topicap. Call this before torch and transformers are imported."""
    limit_spinning()
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # this also hides transformers' own bars
    # Pillow warns above 89 megapixels, which phones exceed. `open_image` has a limit of its own.
    warnings.filterwarnings("ignore", message=r"Image size \(\d+ pixels\) exceeds limit")


def limit_spinning() -> None:
    """Shorten the time for which torch's threads busy-wait for each other, unless the user has set it.

    By default, GNU OpenMP spins for 300,000 iterations, which is several milliseconds. Beside another busy
    process, the awaited thread is often not running, and every small operation then takes that long. Never
    spinning is slow on an idle machine. A short spin suits both cases, and does not change any result.

    OpenMP reads the setting when torch is imported, so call this first.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPIN_COUNT))


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """Pause the garbage collector within a block that makes many objects, which it would keep scanning."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
