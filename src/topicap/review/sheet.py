"""A sheet of captions that the review page, `topicap caption` and a spreadsheet may all be changing.

Three things keep one from undoing another's work:

1. topicap's processes change the sheet under a lock, and read it again first if the file has changed.
2. The file is replaced in one step, so a kill leaves either the old sheet or the new one.
3. Every change is also recorded in the journal. If a spreadsheet then saves a copy that it had opened
   earlier, the lines that it has set back are recognised, and their changes are made again.
"""

import fcntl
import os
import shutil
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from topicap.data.captions import is_empty
from topicap.data.discovery.image_files import ImageFiles
from topicap.data.drafts import (
    DRAFT_HASH,
    PROBABILITY,
    REVIEWED,
    UNREVIEWED,
    Drafts,
    Status,
    has_marks,
    mark_column,
    with_yes,
)
from topicap.data.formats import own, sheets
from topicap.data.formats.choice import choose, choose_without_captions
from topicap.data.formats.records import flatten
from topicap.data.listing import MAX_DEPTH
from topicap.data.names import is_image
from topicap.data.review_history import ReviewHistory, State, caption_key, image_name, state_columns
from topicap.data.sheet_journal import append_line, since_created
from topicap.data.source import SPLIT_WORDS, Entry, Reading
from topicap.io.errors import InputError
from topicap.io.files import atomic, journal_path
from topicap.review.table import Line, Table, read_table
from topicap.runtime.process import without_garbage_collection

SAMPLE_LINES = 200  # a table's image column is chosen from this many of its lines


@dataclass(slots=True, eq=False)
class Caption:
    """One cell of a caption column, which may be empty."""

    key: str  # identifies it after the sheet has been read again
    name: str  # of the image, as the sheet has it
    pictures: list[
        str
    ]  # the absolute paths of the images that the line names, without those that are missing
    line: Line
    column: str
    status: Status
    is_listed: bool = True  # False for a picture that has no line in the sheet yet


@dataclass(frozen=True)
class Start:
    """What a sheet holds before it is first saved."""

    table: Table
    copies: Mapping[str, str] = field(default_factory=dict)
    """The hash of each file that the table was made from, by its path from the sheet."""
    images: str = "."
    """The folder in which the table's images are looked for, as a path from the sheet."""


class NotEditable(InputError):
    """A file may hold captions, but its form does not allow changing them in place."""


class CaptionSheet:
    """The captions of a sheet, with their pictures and their status.

    `reading` holds the user's options, and `root` is the folder that is searched for the images. `start`
    gives the contents while the file does not exist.
    """

    def __init__(
        self, path: Path, reading: Reading, root: Path | None = None, start: Callable[[], Start] | None = None
    ) -> None:
        self.path = path.parent.resolve() / path.name
        self.journal = journal_path(self.path)
        self.version = 0  # counts how often the sheet has been read
        self.restored: tuple[str, int] | None = None  # the id and the size of the latest restoring change
        self._reading, self._root, self._start = reading, root, start
        self._stamp: tuple[int, ...] | None = None
        self._load()

    # Reading

    def state(self, caption: Caption) -> State:
        text = self.table.text(caption.line, caption.column)
        return State(text, self.mark(caption, REVIEWED), self.mark(caption, DRAFT_HASH))

    def text(self, caption: Caption) -> str:
        """Return the caption, or "" for a cell such as `NA`."""
        text = self.table.text(caption.line, caption.column)
        return "" if is_empty(text) else text

    def mark(self, caption: Caption, mark: str) -> str:
        return self.table.text(caption.line, self._drafts.column(caption.column, mark))

    def mark_column(self, column: str, mark: str) -> str:
        """Return the name that a mark's column has, or would get, for the captions in `column`."""
        return self._drafts.column(column, mark)

    def earlier_texts(self, caption: Caption) -> list[str]:
        """Return the texts that the caption had before and after each change on the page, latest first."""
        states = self._history.states.get(caption.key, [])
        return [state.text for state in reversed(states) if state.text]

    def without_alternatives(self) -> list[Caption]:
        """Return the captions without an image's further drafts, which `topicap caption --count` writes."""
        if not any(self._drafts.column(column, PROBABILITY) in self.table.columns for column in self.columns):
            return list(self.captions)
        taken = {(c.name, c.column) for c in self.captions if c.status == "reviewed"}
        kept = []
        for caption in self.captions:
            if caption.status in UNREVIEWED and self.mark(caption, PROBABILITY):
                if (caption.name, caption.column) in taken:
                    continue
                taken.add((caption.name, caption.column))
            kept.append(caption)
        return kept

    @cached_property
    def files(self) -> ImageFiles:
        return ImageFiles(self.root, MAX_DEPTH)

    def name_of(self, picture: str) -> str:
        """Return a picture's path from the sheet. One that could pass for a formula starts with `./`."""
        name = os.path.relpath(picture, self.path.parent)
        name = name.encode(errors="backslashreplace").decode()  # a file name need not be UTF-8
        return name if name[0].isalnum() or name.startswith("../") else f"./{name}"

    def new_line(self, name: str) -> Line:
        """Return a line for an image. If the sheet has a split, the image is for training."""
        return Line({self.image_column: name} | dict.fromkeys(self._split_columns, "train"))

    def unlisted(self, picture: str) -> Caption:
        """Return an empty caption for a picture that the sheet lacks. Changing it adds a line."""
        name, column = self.name_of(picture), self.columns[0]
        key = caption_key(name, 0, column)
        if key not in self.by_key:
            line = self.new_line(name)
            self.by_key[key] = Caption(key, name, [picture], line, column, "own", is_listed=False)
        return self.by_key[key]

    @without_garbage_collection()
    def _load(self) -> None:
        stamp = _stamp_of(self.path)
        self.__dict__.pop("files", None)
        self._unsaved = None
        if stamp is None:
            if not self._start:
                raise InputError(f"{self.path} does not exist.")
            self._unsaved = self._start()
        created = since_created(self.path, "images") if stamp else []
        images = self._unsaved.images if self._unsaved else "".join(created[-1:]) or "."
        if images != ".":
            self.root = (self.path.parent / images).resolve()
        else:
            self.root = (self._root or self.path.parent).resolve()
        reading = replace(
            self._reading,
            has_image=lambda name: self.files.has_image(name),
            find_files=lambda name: self.files.matches_name(name),
        )
        table = self._unsaved.table if self._unsaved else read_table(self.path, reading)
        if table is None:
            raise NotEditable(f"{self.path} is not a table with a header and one caption in each cell.")
        self.image_column, self.columns = _choose_columns(self.path, table, reading)
        self.table = table
        self._drafts = Drafts(self.path, table.columns)
        self._split_columns = [
            column
            for column in table.columns
            if column.casefold() in ("split", "set", "subset", "partition")
            and any(table.text(line, column).lower() in SPLIT_WORDS for line in table.lines)
        ]
        self._list_captions(self.path.parent if images == "." else self.root)

        self._history = ReviewHistory.of(self.path) if stamp else ReviewHistory()
        self._may_lack_changes = True
        self._stamp = stamp
        self.version += 1

    def _list_captions(self, folder: Path) -> None:
        self.captions: list[Caption] = []
        not_found: list[tuple[Entry, list[str]]] = []
        counts: Counter[str] = Counter()
        is_ours = has_marks(self.table.columns)
        for line in self.table.lines:
            name = self.table.text(line, self.image_column)
            if not name or name == self.image_column or (name[0] == "#" and not is_image(name)):
                continue  # an empty line, a repeated header or a comment
            path = os.path.normpath(os.path.join(folder, name))  # noqa: PTH118 (pathlib is slow)
            pictures = [path] if is_image(name) and os.path.isfile(path) else []  # noqa: PTH113
            if not pictures:
                names = own.images_in({"image": name}, "image")
                not_found += [(Entry(str(each), str(each)), pictures) for each in names]
            for column in self.columns:
                cell = line.cells.get(column)
                if isinstance(cell, str) and not is_ours:  # pandas writes a list of captions as text
                    cell = sheets.cell_value(cell)
                if isinstance(cell, list | dict):
                    raise NotEditable(f"{self.path} has several captions in one cell, for {name}.")
                status = self._drafts.status(line.cells, column, name)
                self.captions.append(
                    Caption(caption_key(name, counts[name], column), name, pictures, line, column, status)
                )
            counts[name] += 1
        self.by_key = {caption.key: caption for caption in self.captions}

        if not_found:  # these are matched as for training: in any folder, in any letter case, and so on
            entries = list({entry.name: entry for entry, _ in not_found}.values())
            found = list(zip(entries, self.files.find(entries)[0], strict=True))
            self.files.check_unambiguous(self.path, found, None)
            files = {entry.name: paths[0] for entry, paths in found if paths and is_image(paths[0])}
            for entry, pictures in not_found:
                if entry.name in files:
                    pictures.append(os.path.normpath(self.root / files[entry.name]))

    # Changing

    def refresh(self) -> None:
        """Read the sheet again if its file has changed, and restore the changes that an older copy lacks."""
        if self._stamp != _stamp_of(self.path):
            self._load()
        if self._may_lack_changes and self._lost_changes():
            with self.editing():
                pass

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Lock the sheet and bring it up to date. `change` and `save` may be called only in this block."""
        try:
            with self.journal.open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if self._stamp != _stamp_of(self.path):
                    self._load()
                lost = self._lost_changes() if self._may_lack_changes else {}
                if lost:
                    self.restored = self.change(lost), len(lost)
                yield
        except OSError as error:
            raise InputError(f"{self.path} cannot be written: {error.strerror}") from error

    def change(self, states: Mapping[Caption, State]) -> str:
        """Give the captions these states and save the sheet. Return an id for `reverse_of`."""
        recorded = []
        columns = list(self.table.columns)
        for caption, after in states.items():
            before = self.state(caption)
            if not caption.is_listed:
                self.table.lines.append(caption.line)
                self.captions.append(caption)
                caption.is_listed = True
            names = state_columns(self._drafts, caption.column)
            cells = zip(names, before, after, strict=True)
            self.table.set(caption.line, {name: new for name, old, new in cells if new != old})
            recorded.append([caption.key, before, after])
        self.save()
        change_id = uuid.uuid4().hex[:12]
        append_line(self.journal, changes={"id": change_id, "captions": recorded})
        self._history.add(change_id, recorded)
        if self.table.columns != columns:
            self._drafts = Drafts(self.path, self.table.columns)
        for caption in states:
            caption.status = self._drafts.status(caption.line.cells, caption.column, caption.name)
        return change_id

    def reverse_of(self, change_id: str) -> dict[Caption, State]:
        """Return the states that undo a change, for those of its captions that nobody has changed since."""
        states = {}
        for key, before, after in self._history.changes.get(change_id, ()):
            caption = self.by_key.get(key)
            if caption and self.state(caption) == tuple(after):
                states[caption] = State(*before)
        return states

    def save(self) -> None:
        """Write the table, unless another program has written the file since it was read."""
        expected, self._stamp = self._stamp, ()  # if this fails, the next `refresh` reads the file again
        target = self.path.resolve()
        if expected and not os.access(target, os.W_OK):
            raise InputError(f"{self.path} is read-only, so nothing was saved.")
        with atomic(target) as temporary:
            with temporary.open("wb") as file:
                file.write(self.table.content())
                file.flush()
                os.fsync(file.fileno())  # the slow part, so it comes before the check
            if _stamp_of(target) != expected:
                raise InputError(
                    f"Another program has just saved {self.path}, so nothing was saved. Try again."
                )
            if self._unsaved:
                append_line(self.journal, created=True)
                append_line(self.journal, images=self._unsaved.images)
                append_line(self.journal, copies=self._unsaved.copies)
            else:
                shutil.copymode(target, temporary)
            stamp = _stamp_of(temporary)
        self._stamp, self._unsaved, self._start = stamp, None, None

    def _lost_changes(self) -> dict[Caption, State]:
        """Return the latest state of each caption that the sheet has in one of its earlier states."""
        lost = {}
        for key in self._history.states:
            caption = self.by_key.get(key)
            if not caption:  # the page may have added the line
                picture = os.path.normpath(self.path.parent / image_name(key))
                if not os.path.isfile(picture) or self.unlisted(picture).key != key:  # noqa: PTH113
                    continue
                caption = self.by_key[key]
            latest = self._history.lost_state(key, self.state(caption))
            if latest:
                lost[caption] = latest
        self._may_lack_changes = bool(lost)
        return lost


def accepted(state: State, text: str | None = None) -> State:
    """Return the state with the `reviewed` mark, and with another text if one is given."""
    return state._replace(text=state.text if text is None else text, reviewed=with_yes(state.reviewed))


def accept_drafts(sheet: CaptionSheet, captions: Iterable[Caption]) -> int:
    """Mark the drafts among these captions as reviewed, and return their number."""
    keys = [caption.key for caption in captions if caption.status in UNREVIEWED]
    if not keys:
        return 0
    with sheet.editing():
        drafts = [sheet.by_key[key] for key in keys if key in sheet.by_key]
        sheet.change({caption: accepted(sheet.state(caption)) for caption in drafts})
    return len(drafts)


def _stamp_of(path: Path) -> tuple[int, ...] | None:
    """Return what changes whenever the file is written, or None if it does not exist."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _choose_columns(path: Path, table: Table, reading: Reading) -> tuple[str, list[str]]:
    """Return the image column and the caption columns: those that are named, marked, or read for training."""
    spelling = {column.strip().casefold(): column for column in table.columns}

    def as_in_table(names: Sequence[str]) -> list[str]:
        if not all(name.casefold() in spelling for name in names):
            raise NotEditable(f"{path} has its images or its captions inside nested objects.")
        return [spelling[name.casefold()] for name in names]

    def records(lines: Sequence[Line]) -> list[dict[str, Any]]:
        return [
            flatten({name: None if cell == "" else cell for name, cell in x.cells.items()}) for x in lines
        ]

    if any("." in name for name in reading.caption_columns if name.strip().casefold() not in spelling):
        as_in_table(reading.caption_columns)
    captions = [spelling.get(name.strip().casefold(), name.strip()) for name in reading.caption_columns]
    if not captions:
        hashed = [c for c in table.columns if mark_column(c, DRAFT_HASH).casefold() in spelling]
        reviewed = [c for c in table.columns if mark_column(c, REVIEWED).casefold() in spelling]
        numbered = [c for c in table.columns if c.casefold().rstrip("s0123456789_ ") == "caption"]
        captions = hashed or numbered
        if not captions and len(reviewed) == 1 and not reviewed[0][-1].isdigit():
            captions = reviewed
    if not captions:
        chosen = choose(path, records(table.lines), reading)
        image, *captions = as_in_table([chosen.image, *chosen.captions])
    elif "image" in spelling and not reading.image_column and (DRAFT_HASH in spelling or len(spelling) <= 3):
        image = spelling["image"]
    else:
        sample = records([line for line in table.lines if line.cells][:SAMPLE_LINES])
        (image,) = as_in_table([choose_without_captions(path, sample, reading).image])
    if image in captions:
        raise InputError(f"{path}: the column {image!r} names the images, so it cannot hold captions.")
    if any(isinstance(line.cells.get(image), list | dict) for line in table.lines):
        raise NotEditable(f"{path} has lists of images.")
    return image, captions
