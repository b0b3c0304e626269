"""Progress bars that suit both a terminal and a log file."""

import logging
import os
import sys

from tqdm import tqdm

QUIET = "TOPICAP_QUIET"  # the environment variable that tells jobs of Snakemake's `--quiet`
JOB_NAME = "TOPICAP_JOB"  # the environment variable that holds the running job's name


def progress_bar(label: str, total: int, unit: str, initial: int = 0, quiet_for: float = 0) -> tqdm:
    """Return a tqdm bar that stays hidden for its first `quiet_for` seconds.

    When standard error is not a terminal, the bar is updated only twice a minute.
    """
    return tqdm(
        desc=f"{os.environ[JOB_NAME]}: {label}" if JOB_NAME in os.environ else label,
        total=total,
        initial=initial,
        unit=unit,
        unit_scale=unit == "B",
        delay=quiet_for,
        mininterval=0.2 if sys.stderr.isatty() else 30,
        maxinterval=60,
        smoothing=0.05,
        disable=QUIET in os.environ or logging.root.manager.disable >= logging.INFO,
    )
