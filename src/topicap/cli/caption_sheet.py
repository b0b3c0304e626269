"""The sheet of captions that `topicap caption --output` writes. A user can correct it and train on it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from topicap.inference.journal import Journal
from topicap.io.digests import content_digest
from topicap.io.errors import InputError
from topicap.io.files import atomic, journal_path, read_csv, write_csv, write_json, write_text

SUFFIXES = (".csv", ".json", ".jsonl")
COLUMNS = ("image", "caption", "confidence")
OPTIONAL_COLUMNS = ("probability", "flaw")  # a sheet has these only if some line has a value for them
Record = dict[str, Any]  # one line of a sheet


class Written(NamedTuple):
    """How many images a sheet holds after a command."""

    captioned: int  # images that this command was given, and that now have a caption
    kept: int  # other images, whose lines the sheet had already


class Sheet:
    """A file of captions that several commands can add to.

    A hidden journal beside it records the captions so far, and the hash of each version of the sheet that
    topicap wrote. A sheet with any other hash has been edited, and is never overwritten.
    """

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in SUFFIXES:
            raise InputError(f"--output: {path} should end in {', '.join(SUFFIXES)}.")
        self.path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self.open_journal("")
            self._check_unedited()
            self.journal.path.touch()
        except OSError as error:
            raise InputError(f"--output: {path} cannot be written: {error.strerror}") from error

    def open_journal(self, identity: str, facts: Mapping[Path, str] | None = None) -> None:
        """Load the journal, to reuse the captions from the model and settings that `identity` stands for."""
        self.journal = Journal(journal_path(self.path), identity, facts)

    def _check_unedited(self) -> None:
        """Raise an error if the sheet exists and is not exactly as topicap wrote it."""
        written = [line.get("written") for line in self.journal.lines]
        if self.path.exists() and not (self.path.is_file() and content_digest(self.path) in written):
            cause = "has been edited since it was written" if any(written) else "exists already"
            raise InputError(f"--output: {self.path} {cause}, so it is left as it is. Give another name.")

    def write(self, images: Sequence[Path], with_probability: bool) -> Written:
        """Write the journal's captions of these images, and keep the sheet's lines for all other images."""
        new = {}
        for image in images:
            records = self._records_of(image, with_probability)
            if records:
                new[records[0]["image"]] = records
        if not new:
            return Written(0, 0)
        self._check_unedited()
        earlier = self._read_by_image()
        with atomic(self.path) as temporary:
            self._write_records(temporary, _merge(earlier, new))
            self._check_unedited()  # a large sheet takes a while to write, and may have been edited meanwhile
            self.journal.note(written=content_digest(temporary))
        return Written(len(new), len(earlier.keys() - new.keys()))

    def _records_of(self, image: Path, with_probability: bool) -> list[Record]:
        """Return a line for each caption that the journal has for the image."""
        records = []
        for candidate in self.journal.get(image):
            record = {
                "image": self._name(image),
                "caption": candidate.caption,
                "confidence": round(candidate.confidence, 3),
            }
            if with_probability:
                record["probability"] = float(f"{candidate.probability:.4g}")
            if candidate.flaw:
                record["flaw"] = candidate.flaw
            records.append(record)
        return records

    def _read_by_image(self) -> dict[str, list[Record]]:
        """Return the lines that the sheet has now, under the names that `write` would give their images."""
        if not self.path.exists():
            return {}
        suffix = self.path.suffix.lower()
        if suffix == ".csv":
            records = read_csv(self.path)
        elif suffix == ".json":
            records = json.loads(self.path.read_bytes())
        else:
            records = [json.loads(line) for line in self.path.read_bytes().splitlines()]
        by_image: dict[str, list[Record]] = {}
        for record in records:
            by_image.setdefault(self._name(self.path.parent / record["image"]), []).append(record)
        return by_image

    def _write_records(self, file: Path, records: list[Record]) -> None:
        """Write the records to `file`, in the format that the sheet's suffix selects."""
        suffix = self.path.suffix.lower()
        if suffix == ".csv":
            filled = [{name: cell for name, cell in record.items() if cell != ""} for record in records]
            columns = [*COLUMNS, *(name for name in OPTIONAL_COLUMNS if any(name in r for r in filled))]
            # Without the byte order mark, Excel would assume another encoding.
            write_csv(file, filled, columns, encoding="utf-8-sig")
        elif suffix == ".json":
            write_json(file, records)
        else:
            write_text(file, "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records))

    def _name(self, image: Path) -> str:
        """Return the image's path, relative to the sheet's folder if the image lies below it.

        A name that a spreadsheet could take for a formula gets `./` before it.
        """
        path = image.parent.resolve() / image.name
        folder = self.path.parent.resolve()
        if path.is_relative_to(folder):
            path = path.relative_to(folder)
        name = path.as_posix().encode(errors="backslashreplace").decode()  # a file name need not be UTF-8
        return name if name[0].isalnum() or name[0] == "/" else f"./{name}"


def _merge(earlier: dict[str, list[Record]], new: dict[str, list[Record]]) -> list[Record]:
    """Merge a sheet's earlier lines with the new ones, which replace those of the same image.

    Images that are not in `new` keep their places. The new ones fill the remaining places in their own
    order, so a folder that was captioned in two commands is listed as if it had been captioned in one.
    """
    remaining = iter(new.values())
    groups = [next(remaining) if name in new else records for name, records in earlier.items()]
    return [record for records in (*groups, *remaining) for record in records]
