"""TensorBoard's event files, in a folder beside a run's curve."""

import os
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from time import time

from tensorboardX import summary
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog

from topicap.training.curve import TENSORBOARD


class TensorBoard:
    """It writes at once and starts no thread, so a killed job loses nothing and a full disk is seen."""

    def __init__(self, run: Path, first_step: int) -> None:
        (run / TENSORBOARD).mkdir(parents=True, exist_ok=True)
        self._file = EventsWriter(str(run / TENSORBOARD / "events"), f".{os.getpid()}")
        # TensorBoard then drops what an earlier job wrote after its last checkpoint.
        self._write(first_step, session_log=SessionLog(status=SessionLog.START))

    def add_figures(self, step: int, figures: Mapping[str, float], group: str) -> None:
        for name, value in figures.items():
            self._write(step, summary=summary.scalar(f"{group}/{name}", value))

    def add_lines(self, step: int, name: str, lines: Sequence[str]) -> None:
        """They are indented, so that TensorBoard shows them as they are and not as Markdown."""
        self._write(step, summary=summary.text(name, textwrap.indent("\n".join(lines), "    ")))

    def close(self) -> None:
        self._file.close()

    def _write(self, step: int, **content: object) -> None:
        self._file.write_event(Event(wall_time=time(), step=step, **content))
        self._file.flush()
