"""The sheet that `topicap caption --output` writes its drafts into. A person's captions in it are kept."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from topicap.data.discovery.image_files import ImageFiles
from topicap.data.drafts import (
    CONFIDENCE,
    DRAFT_HASH,
    FLAW,
    PLAIN_COLUMNS,
    PROBABILITY,
    REVIEWED,
    draft_hash,
    has_marks,
    text_hash,
)
from topicap.data.formats import own
from topicap.data.listing import MAX_DEPTH
from topicap.data.sheet_journal import recorded_copies
from topicap.data.source import Reading, Source
from topicap.inference.candidate import Candidate
from topicap.inference.journal import Journal
from topicap.io.errors import InputError
from topicap.io.files import journal_path
from topicap.review.opening import copy_of_records, hashes
from topicap.review.sheet import Caption, CaptionSheet, Start
from topicap.review.table import JsonTable, Line, new_table, read_table

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl")


Drafted = tuple[Path, list[Candidate], list[Caption]]  # an image, its new drafts, and the cells for them


class Written(NamedTuple):
    """How many images a sheet holds after a command."""

    captioned: int  # images that this command was given, and that now have its drafts
    kept: int  # other images, whose captions the sheet had already


class Sheet:
    """A sheet that several commands can add to. A hidden journal beside it records the captions so far.

    With `original`, the sheet is a copy of that file, and the drafts go into its column `fill_column`.
    `reading` holds the options for reading the sheet or its original.
    """

    def __init__(
        self,
        path: Path,
        original: Path | None = None,
        fill_column: str | None = None,
        reading: Reading | None = None,
    ) -> None:
        if path.suffix.lower() not in SUFFIXES:
            raise InputError(f"--output: {path} should end in {', '.join(SUFFIXES)}.")
        self.path, self._original = path, original
        self._reading = reading or Reading()
        if fill_column:
            self._reading = replace(self._reading, caption_columns=[fill_column])
        self._real_folder = cache(os.path.realpath)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._sheet = self._open()
            self._sheet.journal.touch()
        except OSError as error:
            raise InputError(f"--output: {path} cannot be written: {error.strerror}") from error
        self._sheet.refresh()
        self.restored = self._sheet.restored[1] if self._sheet.restored else 0
        self.open_journal("")

    def open_journal(self, identity: str, facts: Mapping[Path, str] | None = None) -> None:
        """Load the journal, to reuse the captions from the model and settings that `identity` stands for."""
        self.journal = Journal(journal_path(self.path), identity, facts)

    def _open(self) -> CaptionSheet:
        if self._original:
            self._check_is_copy(self._original)
            return CaptionSheet(self.path, self._reading, start=self._copy)
        refusal = f"--output: {self.path} exists already, so it is left as it is. Give another name"
        options = Reading(encoding=self._reading.encoding)
        try:
            sheet = CaptionSheet(
                self.path, options, start=lambda: Start(new_table(self.path, ["image", "caption"]))
            )
        except InputError as error:
            raise InputError(f"{refusal}. It cannot be added to: {error}") from error
        if self.path.exists() and not (sheet.journal.exists() or has_marks(sheet.table.columns)):
            raise InputError(f"{refusal}. To fill a column in a copy of it, see --fill-column.")
        if len(sheet.columns) > 1:
            raise InputError(f"{refusal}, or name one of its caption columns with --fill-column.")
        return sheet

    def _check_is_copy(self, original: Path) -> None:
        """Raise an error if the sheet exists, and is not a copy of the original as that is now."""
        if not original.is_file():
            raise InputError(f"There is no file {original}.")
        if not self.path.exists():
            return
        recorded = recorded_copies(self.path)
        if self.path.samefile(original):
            if not journal_path(self.path).exists():
                raise InputError(f"--fill-column fills a copy of {original}. Give --output another name.")
            return
        ((name, now),) = hashes(self.path, [original]).items()
        if name not in recorded:
            raise InputError(
                f"--output: {self.path} exists already, so it is left as it is. Give another name."
            )
        if recorded[name] != now:
            raise InputError(
                f"{original} has changed since {self.path} was copied from it. Give --output another name, "
                f"or go on with the copy by giving {self.path} in place of {original}."
            )

    def _copy(self) -> Start:
        """Return the original's table. It keeps its text if the copy has the same format."""
        original = self._original
        assert original
        files = ImageFiles(original.parent, MAX_DEPTH)
        reading = replace(self._reading, has_image=files.has_image, find_files=files.matches_name)
        table = read_table(original, reading) if original.suffix.lower() == self.path.suffix.lower() else None
        if table is None:
            records = own.read_records(original, reading)
            if isinstance(records, Source):
                raise InputError(f"{original} is in a published format, which has no columns to fill.")
            table = copy_of_records(self.path, records)
        folder = os.path.relpath(original.parent.resolve(), self.path.parent.resolve())
        return Start(table, hashes(self.path, [original]), folder)

    def needing_drafts(self, images: Sequence[Path]) -> list[Path]:
        """Return the images without those whose caption a person has written, changed or accepted."""
        by_picture = self._by_picture()
        return [image for image in images if self._open_captions(by_picture, image) is not None]

    def _identity(self, picture: str | Path) -> str:
        """Return the same text for every way to spell a picture's path."""
        folder, name = os.path.split(picture)
        return f"{self._real_folder(folder)}/{name}".encode(errors="backslashreplace").decode()

    def _by_picture(self) -> dict[str, list[Caption]]:
        sheet, by_picture = self._sheet, defaultdict(list)
        for caption in sheet.captions:
            picture = caption.pictures[0] if caption.pictures else sheet.path.parent / caption.name
            by_picture[self._identity(picture)].append(caption)
        return by_picture

    def _open_captions(self, by_picture: dict[str, list[Caption]], image: Path) -> list[Caption] | None:
        """Return the image's drafts and empty cells, or None if it is not to be captioned."""
        captions = by_picture.get(self._identity(image), [])
        found = [
            c for c in captions if c.status == "draft" or (c.status == "own" and not self._sheet.text(c))
        ]
        if self._original:  # each line of the user's sheet is filled, and none is added
            return found or None
        return found if len(found) == len(captions) else None

    def write(self, images: Sequence[Path], with_probability: bool) -> Written:
        """Write the journal's captions of these images as drafts, and keep everything else in the sheet."""
        sheet = self._sheet
        fills_cells = bool(self._original) or not self._has_own_layout()
        with_probability = with_probability and not fills_cells
        with sheet.editing():
            by_picture = self._by_picture()
            drafts = {}
            for image in images:
                candidates, captions = self.journal.get(image), self._open_captions(by_picture, image)
                if candidates and captions is not None:
                    drafts[self._identity(image)] = image, candidates, captions
            if not drafts:
                return Written(0, 0)
            self._add_columns(
                [c for _, candidates, _ in drafts.values() for c in candidates], with_probability
            )

            if fills_cells:
                self._fill_cells(drafts.values())
            else:
                self._replace_lines(drafts.values(), with_probability)
            sheet.save()
        kept = [
            key
            for key, captions in by_picture.items()
            if key not in drafts and any(map(sheet.text, captions))
        ]
        return Written(len(drafts), len(kept))

    def _has_own_layout(self) -> bool:
        """Return whether an image's lines are its candidates. In a user's table they may be products."""
        columns = set(self._sheet.table.columns)
        return {"image", "caption"} <= columns and (columns <= PLAIN_COLUMNS or PROBABILITY in columns)

    def _fill_cells(self, drafts: Iterable[Drafted]) -> None:
        """Put each image's best candidate into its lines. The others stay in the journal, for the page."""
        for image, candidates, captions in drafts:
            lines = [caption.line for caption in captions]
            if not lines:
                lines = [self._sheet.new_line(self._name(image))]
                self._sheet.table.lines += lines
            for line in lines:
                self._draft(line, candidates[0], with_probability=False)

    def _replace_lines(self, drafts: Iterable[Drafted], with_probability: bool) -> None:
        """Give each image a line for each of its candidates.

        A new image goes before the next one that has a line, so a folder that was captioned in two commands
        is listed as if it had been captioned in one.
        """
        sheet, table = self._sheet, self._sheet.table
        replacements: dict[Line, list[Line]] = {}
        new_lines: list[Line] = []
        for image, candidates, captions in drafts:
            name, lines = self._name(image), [caption.line for caption in captions]
            replacements.update((line, []) for line in lines)
            first = lines[0] if lines else sheet.new_line(name)
            for index, candidate in enumerate(candidates):
                line = lines[index] if index < len(lines) else Line(dict(first.cells))
                line.cells[sheet.image_column] = name
                self._draft(line, candidate, with_probability)
                new_lines.append(line)
            if lines:
                replacements[lines[0]], new_lines = new_lines, []
        table.lines = [new for line in table.lines for new in replacements.get(line, [line])] + new_lines
        table.remove_if_empty(PROBABILITY)

    def _add_columns(self, candidates: Sequence[Candidate], with_probability: bool) -> None:
        table, (column,) = self._sheet.table, self._sheet.columns
        marks = {
            CONFIDENCE: True,
            PROBABILITY: with_probability,
            FLAW: any(candidate.flaw for candidate in candidates),
            REVIEWED: not isinstance(table, JsonTable),
            DRAFT_HASH: True,
        }
        table.add_column(column)
        for mark, is_needed in marks.items():
            if is_needed:
                table.add_column(self._sheet.mark_column(column, mark))

    def _draft(self, line: Line, candidate: Candidate, with_probability: bool) -> None:
        table, (column,) = self._sheet.table, self._sheet.columns
        marks: dict[str, Any] = {
            CONFIDENCE: round(candidate.confidence, 3),
            PROBABILITY: float(f"{candidate.probability:.4g}") if with_probability else "",
            FLAW: candidate.flaw,
            DRAFT_HASH: draft_hash(candidate.caption),
        }
        cells = {column: candidate.caption}
        cells |= {self._sheet.mark_column(column, mark): value for mark, value in marks.items()}
        # If the line has this very draft, it keeps what a replacement on the review page has made of it.
        hash_column = self._sheet.mark_column(column, DRAFT_HASH)
        if table.text(line, column) and table.text(line, hash_column).startswith(
            text_hash(candidate.caption)
        ):
            del cells[column], cells[hash_column]
        table.set(line, cells)

    def _name(self, image: Path) -> str:
        """Return the image's path from the sheet. A link to a folder is followed only to get outside."""
        below = image.absolute()
        if ".." not in below.parts and below.is_relative_to(self.path.parent.absolute()):
            return self._sheet.name_of(
                str(self._sheet.path.parent / below.relative_to(self.path.parent.absolute()))
            )
        return self._sheet.name_of(str(image.parent.resolve() / image.name))
