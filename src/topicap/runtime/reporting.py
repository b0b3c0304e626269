"""Sending a job's messages and errors to the terminal and to its log file."""

import errno
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from topicap.io.errors import InputError, Stopped, some_of
from topicap.io.progress import JOB_NAME, QUIET
from topicap.runtime.user_code import user_errors, user_files

log = logging.getLogger(__name__)
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
MILESTONE = {"is_milestone": True}  # Pass this as `extra` to log a message that `--quiet` still shows.


def _is_shown_when_quiet(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING or hasattr(record, "is_milestone")


class _WithJobName(logging.Formatter):
    """Starts each progress message with the job's name, because several jobs write to one terminal."""

    def format(self, record: logging.LogRecord) -> str:
        message = super().format(record)
        if JOB_NAME in os.environ and not _is_shown_when_quiet(record):
            return f"{os.environ[JOB_NAME]}: {message}"
        return message


def _is_disk_full(error: Exception) -> bool:
    """Return whether the error means a full disk. Some libraries keep only the system's message."""
    if getattr(error, "errno", None) in DISK_FULL:
        return True
    return any(os.strerror(number) in str(error) for number in DISK_FULL)


@contextmanager
def reporting(log_file: Path | None = None) -> Iterator[None]:
    """Log topicap's messages to the terminal and `log_file`, and exit the process on any error.

    An `InputError` is shown without a traceback.
    """
    logger = logging.getLogger("topicap")
    handlers: list[logging.Handler] = [logging.StreamHandler()]
    if log_file:
        handlers[0].setFormatter(_WithJobName())
        if QUIET in os.environ:
            handlers[0].addFilter(_is_shown_when_quiet)
        handlers.append(logging.FileHandler(log_file, encoding="utf-8"))
        handlers[-1].setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    handlers_before, level_before, propagated = logger.handlers, logger.level, logger.propagate
    logger.setLevel(logging.INFO)
    logger.handlers, logger.propagate = handlers, False
    try:
        with user_errors():
            yield
    except InputError as error:
        log.error(f"Error: {error}")
        sys.exit(1)
    except Stopped as stop:
        log.warning(f"{stop} Run the same command again to resume.")
        sys.exit(128 + signal.SIGTERM)
    except Exception as error:
        if _is_disk_full(error):
            log.error(f"Error: the disk is full ({error}). Nothing is damaged: make room and run again.")
        else:
            log.exception("The job failed.")
            if files := user_files():
                log.error(f"It uses your code in {some_of(files)}. Check the shapes that its methods return.")
        sys.exit(1)
    finally:
        logger.handlers, logger.propagate = handlers_before, propagated
        logger.setLevel(level_before)
        for handler in handlers:
            with suppress(OSError):  # the log may lie on the disk that is full
                handler.close()
