"""The file that `topicap caption --output` writes. Once corrected, it is a dataset."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from topicap.inference.journal import Journal
from topicap.io.digests import content_digest
from topicap.io.errors import InputError
from topicap.io.files import atomic, write_csv, write_json, write_text

SUFFIXES = (".csv", ".json", ".jsonl")


class Sheet:
    """A hidden journal beside it holds the captions so far, and the digest of each version written."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in SUFFIXES:
            raise InputError(f"--output: {path} should end in {', '.join(SUFFIXES)}.")
        self.path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self.open_journal("")
            self._check_own()
            self.journal.path.touch()
        except OSError as error:
            raise InputError(f"--output: {path} cannot be written: {error.strerror}") from error

    def open_journal(self, identity: str) -> None:
        self.journal = Journal(self.path.with_name(f".{self.path.name}.journal"), identity)

    def _check_own(self) -> None:
        written = [line.get("written") for line in self.journal.lines]
        if self.path.exists() and not (self.path.is_file() and content_digest(self.path) in written):
            cause = "has been edited since it was written" if any(written) else "exists already"
            raise InputError(f"--output: {self.path} {cause}, so it is left as it is. Give another name.")

    def write(self, images: Sequence[Path], with_probability: bool) -> int:
        """Those of the images that the journal has. Returns their number."""
        found = {image: candidates for image in images if (candidates := self.journal.get(image))}
        rows = [
            {"image": self._name(image), "caption": one.caption, "confidence": round(one.confidence, 3)}
            | ({"probability": float(f"{one.probability:.4g}")} if with_probability else {})
            for image, candidates in found.items()
            for one in candidates
        ]
        if rows:
            with atomic(self.path) as scratch:
                self._format(scratch, rows)
                self._check_own()
                self.journal.note(written=content_digest(scratch))
        return len(found)

    def _format(self, file: Path, rows: list[dict[str, Any]]) -> None:
        suffix = self.path.suffix.lower()
        if suffix == ".csv":
            write_csv(
                file, rows, encoding="utf-8-sig"
            )  # Excel takes a sheet without the mark for another encoding
        elif suffix == ".json":
            write_json(file, rows)
        else:
            write_text(file, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))

    def _name(self, image: Path) -> str:
        """From the sheet's folder if the image lies below it.

        A spreadsheet must not take it for a formula.
        """
        whole, folder = image.parent.resolve() / image.name, self.path.parent.resolve()
        name = (whole.relative_to(folder) if whole.is_relative_to(folder) else whole).as_posix()
        name = name.encode(errors="backslashreplace").decode()
        return name if name[0].isalnum() or name[0] == "/" else f"./{name}"
