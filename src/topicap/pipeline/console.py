"""Which of Snakemake's own messages reach the terminal."""

import logging
import sys
from collections.abc import Callable, Collection

from topicap.runtime.supervisor import Supervisor

NOTHING_TO_DO = "Nothing to be done"  # how Snakemake's message begins when it has no job to run


def is_quiet(quiet_about: Collection[str]) -> bool:
    """Return whether Snakemake was given `--quiet` alone, which means `rules progress`, or `--quiet all`."""
    return "all" in quiet_about or {"rules", "progress"} <= set(quiet_about)


class SnakemakeMessages(logging.Filter):
    """A filter for Snakemake's logger, in a run that is not a dry run.

    Under `--quiet`, Snakemake still prints several lines for each job, but it hides which job failed. This
    filter does the opposite. It also calls `on_nothing_to_do`, because Snakemake calls neither `onstart`
    nor `onsuccess` when all targets are up to date.
    """

    def __init__(
        self, quiet_about: Collection[str], supervisor: Supervisor, on_nothing_to_do: Callable[[], None]
    ) -> None:
        super().__init__()
        self.quiet_about = quiet_about
        self.supervisor = supervisor
        self.on_nothing_to_do = on_nothing_to_do

    def filter(self, record: logging.LogRecord) -> bool:
        if str(record.msg).startswith(NOTHING_TO_DO):
            self.on_nothing_to_do()
            return True
        if record.levelno < logging.ERROR:
            return record.levelno != logging.INFO or not is_quiet(self.quiet_about)
        if self.supervisor.is_stopping:
            return False  # Snakemake would report each job that stopped as a failure.
        if is_quiet(self.quiet_about) and hasattr(record, "rule_name"):
            logs = ", ".join(getattr(record, "log", ()))
            print(f"Error in rule {record.rule_name}." + (f" See {logs}." if logs else ""), file=sys.stderr)
        elif "all" in self.quiet_about:
            print(record.msg, file=sys.stderr)
        return True
