"""An append-only log of generated captions, from which an interrupted captioning job resumes."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from topicap.inference.candidate import Candidate
from topicap.io.digests import digest
from topicap.io.files import check_format

FORMAT = 1


class Journal:
    """A JSON Lines file with a line for each captioned image.

    `identity` is a hash of the model and its decoding settings. An image's line is used only if it has the
    same identity, and neither the image file nor its known facts have changed since.
    """

    def __init__(self, path: Path, identity: str, facts: Mapping[Path, str] | None = None) -> None:
        """`identity` is a digest of the model and its decoding settings."""
        self.path = path
        self.identity = identity
        self.facts = facts or {}
        self.lines = _read_lines(path)
        self._captions = {tuple(line["image"]): line["candidates"] for line in self.lines if "image" in line}

    def get(self, image: Path) -> list[Candidate]:
        """Return the recorded captions of the image, or an empty list if it still has to be captioned."""
        return [Candidate(*fields) for fields in self._captions.get(self._key(image), ())]

    def add(self, image: Path, candidates: Sequence[Candidate]) -> None:
        """Record the captions of an image."""
        key = self._key(image)
        self._captions[key] = candidates
        self.note(image=key, candidates=candidates)

    def note(self, **line: Any) -> None:
        """Append a line with the given fields to the file."""
        self.lines.append(line)
        with self.path.open("a", encoding="ascii") as file:
            # The line break comes first, so that it also ends a line that an interruption left unfinished.
            file.write("\n" + json.dumps({"format": FORMAT, **line}))

    def _key(self, image: Path) -> tuple[object, ...]:
        identity = digest([self.identity, self.facts[image]]) if self.facts.get(image) else self.identity
        if not image.exists():
            return identity, str(image.resolve()), None, None
        status = image.stat()
        return identity, str(image.resolve()), status.st_size, status.st_mtime_ns


def _read_lines(path: Path) -> list[dict[str, Any]]:
    """Return the journal's complete lines, or an empty list if there is no journal yet."""
    if not path.exists():
        return []
    lines = []
    for text in path.read_bytes().splitlines():
        try:
            line = json.loads(text)
        except ValueError:  # an interruption truncated this line
            continue
        check_format(path, line.get("format"), FORMAT)
        lines.append(line)
    return lines
