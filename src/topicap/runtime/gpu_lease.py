"""Giving each running job GPUs of its own. Snakemake's `--resources gpu=N` only counts jobs."""

import logging
import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

log = logging.getLogger(__name__)
VISIBLE = "CUDA_VISIBLE_DEVICES"
POLL_SECONDS = 1.0


def visible_gpus() -> list[str]:
    """The names of those that this process may use. torch counts them without starting CUDA."""
    import torch

    count = torch.cuda.device_count()
    if VISIBLE in os.environ:
        return [name.strip() for name in os.environ[VISIBLE].split(",")][:count]
    return [str(number) for number in range(count)]


@contextmanager
def lease(wanted: int) -> Iterator[int]:
    """Wait for free GPUs, hide all others from this process, and yield their number, which may be 0.

    The leases are file locks, so a job that is killed gives its GPUs back.
    """
    gpus = visible_gpus()
    if not gpus:
        yield 0
        return
    # Inside a Slurm job the names start at 0 again, whichever GPUs they are.
    folder = Path(
        tempfile.gettempdir(), f"topicap-gpus-{os.getuid()}", os.environ.get("SLURM_JOB_ID", "local")
    )
    folder.mkdir(parents=True, exist_ok=True)
    wanted, before = min(wanted, len(gpus)), os.environ.get(VISIBLE)
    with ExitStack() as held:
        mine: list[str] = []
        with FileLock(folder / "queue"):  # one job at a time gathers GPUs, so two never hold half each
            if not _gather(folder, gpus, mine, wanted, held):
                log.info("Waiting for a GPU that no other job is using.")
                while not _gather(folder, gpus, mine, wanted, held):
                    time.sleep(POLL_SECONDS)
        os.environ[VISIBLE] = ",".join(mine)
        try:
            yield wanted
        finally:
            del os.environ[VISIBLE]
            os.environ.update({} if before is None else {VISIBLE: before})


def _gather(folder: Path, gpus: list[str], mine: list[str], wanted: int, held: ExitStack) -> bool:
    for gpu in gpus:
        if len(mine) < wanted and gpu not in mine:
            with suppress(Timeout):
                held.enter_context(FileLock(folder / re.sub(r"\W", "-", f"gpu-{gpu}"), timeout=0))
                mine.append(gpu)
    return len(mine) == wanted
