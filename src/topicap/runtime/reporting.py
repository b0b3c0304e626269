"""How a job's messages and errors reach the terminal and its log file."""

import errno
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from topicap.io.errors import InputError, Stopped, some_of
from topicap.io.progress import QUIET
from topicap.runtime.user_code import user_errors, user_files

log = logging.getLogger(__name__)
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
MILESTONE = {"is_milestone": True}  # the `extra` of a job's message that is shown even under `--quiet`


def _is_shown_when_quiet(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING or hasattr(record, "is_milestone")


@contextmanager
def reporting(log_file: Path | None = None) -> Iterator[None]:
    """Send messages to the terminal and a log file. Bad input ends the process with its message alone."""
    logger = logging.getLogger("topicap")
    handlers: list[logging.Handler] = [logging.StreamHandler()]
    if log_file:
        if QUIET in os.environ:
            handlers[0].addFilter(_is_shown_when_quiet)
        handlers.append(logging.FileHandler(log_file, encoding="utf-8"))
        handlers[-1].setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger.setLevel(logging.INFO)
    logger.handlers, logger.propagate = handlers, False
    try:
        with user_errors():
            yield
    except InputError as error:
        log.error(f"Error: {error}")
        sys.exit(1)
    except Stopped as stop:
        log.warning(f"{stop} Run again to go on from there.")
        sys.exit(128 + signal.SIGTERM)
    except Exception as error:
        if getattr(error, "errno", None) in NO_ROOM or any(os.strerror(n) in str(error) for n in NO_ROOM):
            log.error(f"Error: the disk is full ({error}). Nothing is damaged: make room and run again.")
        else:
            log.exception("The job failed.")
            if files := user_files():
                log.error(f"It uses your code in {some_of(files)}. Check the shapes that its methods return.")
        sys.exit(1)
    finally:
        logger.handlers, logger.propagate = [], True
        for handler in handlers:
            with suppress(OSError):  # the log may lie on the disk that is full
                handler.close()
