"""The captions written so far, kept line by line, so that a long job goes on after an interruption."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from topicap.inference.candidate import Candidate
from topicap.io.files import check_format

FORMAT = 1


class Journal:
    """A line that was cut short is passed over.

    So is one from another model or search, or an earlier file.
    """

    def __init__(self, path: Path, identity: str) -> None:
        self.path, self.identity = path, identity
        self.lines: list[dict[str, Any]] = []
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError):
                self.lines.append(json.loads(line))
                check_format(path, self.lines[-1].get("format"), FORMAT)
        self._known = {tuple(line["image"]): line["candidates"] for line in self.lines if "image" in line}

    def _key(self, image: Path) -> tuple[object, ...]:
        status = image.stat() if image.exists() else None
        return self.identity, str(image.resolve()), status and status.st_size, status and status.st_mtime_ns

    def get(self, image: Path) -> list[Candidate]:
        return [Candidate(*found) for found in self._known.get(self._key(image), ())]

    def add(self, image: Path, candidates: Sequence[Candidate]) -> None:
        self._known[key := self._key(image)] = candidates
        self.note(image=key, candidates=candidates)

    def note(self, **line: Any) -> None:
        self.lines.append(line)
        with self.path.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps({"format": FORMAT, **line}))
