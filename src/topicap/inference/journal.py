"""An append-only log of generated captions, from which an interrupted captioning job resumes."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from topicap.data.sheet_journal import append_line, read_lines
from topicap.inference.candidate import Candidate
from topicap.io.digests import digest


class Journal:
    """A JSON Lines file with a line for each captioned image.

    `identity` is a hash of the model and its decoding settings. An image's line is used only if it has the
    same identity, and neither the image file nor its known facts have changed since. Images are named by
    their path from the journal, so the two can be moved together.
    """

    def __init__(self, path: Path, identity: str, facts: Mapping[Path, str] | None = None) -> None:
        self.path = path
        self.identity = identity
        self.facts = facts or {}
        self._folder = path.parent.resolve()
        self._captions = {}
        for line in read_lines(path, "image"):
            made_by, name, *stamp = line["image"]
            if name.startswith("/"):  # as topicap 0.1 wrote it
                name = os.path.relpath(name, self._folder)
            self._captions[made_by, name, *stamp] = line["candidates"]

    def get(self, image: Path) -> list[Candidate]:
        """Return the recorded captions of the image, or an empty list if it still has to be captioned."""
        return [Candidate(*fields) for fields in self._captions.get(self._key(image), ())]

    def add(self, image: Path, candidates: Sequence[Candidate]) -> None:
        """Record the captions of an image."""
        key = self._key(image)
        self._captions[key] = candidates
        append_line(self.path, image=key, candidates=candidates)

    def _key(self, image: Path) -> tuple[object, ...]:
        identity = digest([self.identity, self.facts[image]]) if self.facts.get(image) else self.identity
        name = os.path.relpath(image.parent.resolve() / image.name, self._folder)
        if not image.exists():
            return identity, name, None, None
        status = image.stat()
        return identity, name, status.st_size, status.st_mtime_ns
