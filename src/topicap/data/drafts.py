"""Telling a model's drafts from the captions that a person wrote, corrected or accepted.

Beside each caption, `topicap caption` writes its hash in the column `draft_hash`. A caption that still has
that hash is a draft, unless `reviewed` says yes. The evidence is in the line itself, so it survives sorting,
copying and saving in another format. Where a line has no hash, as in the sheets of topicap 0.1, the journal
beside the sheet says what the model wrote.
"""

import hashlib
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from topicap.data.names import posix
from topicap.data.sheet_journal import read_lines
from topicap.io.files import journal_path

CONFIDENCE, PROBABILITY, FLAW = "confidence", "probability", "flaw"
REVIEWED, DRAFT_HASH = "reviewed", "draft_hash"
MARKS = (CONFIDENCE, PROBABILITY, FLAW, REVIEWED, DRAFT_HASH)  # the columns that describe a caption, in order
PLAIN_COLUMNS = frozenset({"image", "caption", "split", *MARKS})
LEFT_OUT = "drafts left out until `topicap review` accepts them (--accept-all accepts every one)"
# What people type for yes, and how spreadsheets in several languages save TRUE.
_YES = {"yes", "y", "x", "ok", "1", "1.0", "true", "\u2713", "\u2714", "ja", "oui", "si", "sí"}
_YES |= {"wahr", "vrai", "verdadero", "vero", "waar"}

Status = Literal[
    "draft",  # as a model wrote it
    "unverified",  # a model wrote it, and nothing shows whether a person has changed it since
    "reviewed",  # accepted or changed by a person
    "own",  # empty, or a person's from the start, and not marked as reviewed
]
UNREVIEWED: tuple[Status, ...] = ("draft", "unverified")


def mark_column(caption_column: str, mark: str) -> str:
    """Return the name of a mark's column: `reviewed` for `caption`, and `alt_reviewed` for `alt`."""
    return mark if caption_column.casefold() == "caption" else f"{caption_column}_{mark}"


def is_mark(column: str) -> bool:
    """Return whether a column's name is that of a mark, for the captions in any column."""
    return any(f"_{column.casefold()}".endswith(f"_{mark}") for mark in MARKS)


def has_marks(columns: Iterable[str]) -> bool:
    """Return whether these are the columns of a sheet that `topicap caption` or `review` has written to."""
    return any(f"_{column.casefold()}".endswith((f"_{REVIEWED}", f"_{DRAFT_HASH}")) for column in columns)


def is_yes(cell: Any) -> bool:
    return bool(cell) and str(cell).partition(";")[0].strip().casefold() in _YES


def with_yes(cell: str) -> str:
    """Return a `reviewed` cell that says yes. A note in it is kept, as in `yes; check the colour`."""
    if is_yes(cell):
        return cell
    return "yes" if cell.casefold() in ("", "no", "n", "0", "false") else f"yes; {cell}"


def text_hash(text: str) -> str:
    """Return a short hash that ignores what a spreadsheet may do to spaces, accents and a first apostrophe.

    It starts with a letter, so that no spreadsheet takes it for a number.
    """
    plain = " ".join(unicodedata.normalize("NFC", text).split()).lstrip("' ")
    return "x" + hashlib.sha256(plain.encode(errors="replace")).hexdigest()[:8]


def draft_hash(text: str) -> str:
    """Return the cell that marks this text as a draft.

    Excel's plain CSV format turns the letters that Windows-1252 lacks into `?`. That is not a correction, so
    the cell of such a text has a second hash.
    """
    damaged = text.encode("cp1252", "replace").decode("cp1252")
    return "-".join(dict.fromkeys([text_hash(text), text_hash(damaged)]))


class Drafts:
    """Gives the status of the captions in one sheet."""

    def __init__(self, sheet: Path, columns: Iterable[str]) -> None:
        self._columns = {column.casefold(): column for column in columns}
        self._mark_columns: dict[tuple[str, str], str] = {}
        # A hash counts for a caption in any column, so that renaming that column releases no draft.
        self._hash_columns = [
            (column, self._columns.get(key.removesuffix(DRAFT_HASH) + REVIEWED, ""))
            for key, column in self._columns.items()
            if key.endswith(DRAFT_HASH)
        ]
        self._is_plain = {"image", "caption", CONFIDENCE} <= self._columns.keys() <= PLAIN_COLUMNS
        # A sheet that was saved as a workbook has the journal of the CSV file beside it.
        journals = (journal_path(sheet), journal_path(sheet.with_suffix(".csv")))
        self._journal = next(filter(Path.exists, journals), None)
        self.are_possible = bool(self._hash_columns or self._is_plain or self._journal)

    def column(self, caption_column: str, mark: str) -> str:
        """Return the name of a mark's column, in the sheet's spelling if it has that column."""
        key = caption_column, mark
        if key not in self._mark_columns:
            name = mark_column(caption_column, mark)
            self._mark_columns[key] = self._columns.get(name.casefold(), name)
        return self._mark_columns[key]

    def status(self, record: Mapping[str, Any], column: str, image: str) -> Status:
        """Return the status of the caption that the record has in `column`, for the image of this name."""
        if is_yes(record.get(self.column(column, REVIEWED))):
            return "reviewed"
        text = str(record.get(column) or "")
        if not self.are_possible or not text.strip():
            return "own"
        found = text_hash(text)
        for hash_column, reviewed_column in self._hash_columns:
            if found in str(record.get(hash_column)).lower():
                return "reviewed" if is_yes(record.get(reviewed_column)) else "draft"
        if record.get(self.column(column, DRAFT_HASH)):
            return "reviewed"

        written = self._journal_hashes.get(_file_name(image), "")
        if found in written:
            return "draft"
        if record.get(self.column(column, CONFIDENCE)) in (None, ""):
            return "own"
        if written:
            return "reviewed"
        return "unverified" if self._is_plain else "own"

    @cached_property
    def _journal_hashes(self) -> dict[str, str]:
        """The hashes of the journal's captions by the image's file name, which moving its folder keeps."""
        hashes: dict[str, str] = defaultdict(str)
        for line in read_lines(self._journal, "image") if self._journal else ():
            hashes[_file_name(line["image"][1])] += "".join(draft_hash(c[0]) for c in line["candidates"])
        return hashes


def _file_name(path: str) -> str:
    return posix(path).rpartition("/")[2]
