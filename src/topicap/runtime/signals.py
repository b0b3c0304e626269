"""Answering a request to end in a way that keeps the work in hand."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

CLEAN_UP_SECONDS = 10  # how long a job that is exiting ignores further signals


def ending_signals() -> list[signal.Signals]:
    """Return the signals that ask a process to end, less any that it was told to ignore, as by `nohup`."""
    numbers = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    return [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]


def exit_on_signals() -> None:
    """Make the ending signals raise SystemExit, so that a job writes what it holds and ends its children.

    A job often gets two signals at once, from the terminal and from the workflow. The second one must not
    interrupt the clean-up that the first has started.
    """
    ignore_until = float("-inf")

    def handle(number: int, _: object) -> None:
        nonlocal ignore_until
        if monotonic() >= ignore_until:
            ignore_until = monotonic() + CLEAN_UP_SECONDS
            sys.exit(128 + number)

    for number in ending_signals():
        signal.signal(number, handle)


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect the ending signals in a list, which the block checks when it is able to stop.

    A signal that the block leaves unanswered takes effect when the block ends.
    """
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return
    before = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in ending_signals()
    }
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])
