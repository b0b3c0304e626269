"""Starting the detector's process, and talking to it."""

import json
import subprocess
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from topicap.features.detector import worker
from topicap.features.detector.worker import Message
from topicap.io.errors import InputError


class DetectorProcess:
    def __init__(self, python: Path, **options: Any) -> None:
        # -I: without it, PYTHONPATH would mix this environment's packages into the detector's
        command = [str(python), "-I", "-W", "ignore", worker.__file__, json.dumps(options)]
        self.python = python
        try:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            raise InputError(f"The detector's Python, {python}, cannot be run: {error.strerror}") from error
        weakref.finalize(self, _end, self._process)

    def ask(self, message: Message) -> Message:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            worker.send(self._process.stdin, message)
            if answer := worker.receive(self._process.stdout):
                return answer
        raise InputError(
            f"The detector, run by {self.python}, ended with status {self._process.wait()}. "
            "Its own message, if it had one, is above; -9 usually means too little memory."
        )


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    with suppress(BrokenPipeError):
        process.communicate()
