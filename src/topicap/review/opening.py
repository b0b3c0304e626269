"""Finding the sheet that holds a folder's captions, or preparing one if they are stored in another form.

A CSV or JSON table with a header is changed in place. Captions in any other form, such as a workbook or text
files, are copied into a new sheet, which is written with the first change. The originals are never changed.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from topicap.data.discovery.image_files import ImageFiles
from topicap.data.discovery.layout import Layout, captions_above, existing, find_layout
from topicap.data.discovery.sources import read_sources
from topicap.data.drafts import REVIEWED
from topicap.data.formats import own, photo_metadata, sheets, sidecars
from topicap.data.formats.choice import choose, leaves
from topicap.data.formats.records import Records
from topicap.data.listing import MAX_DEPTH
from topicap.data.names import is_image
from topicap.data.sheet_journal import superseded_files
from topicap.data.source import Entry, NoCaptions, Reading, Source
from topicap.io.digests import content_digest
from topicap.io.errors import InputError, some_of
from topicap.io.files import journal_path, sheets_with_journals
from topicap.review.sheet import CaptionSheet, NotEditable, Start
from topicap.review.table import Table, new_table


@dataclass(frozen=True)
class Opened:
    sheet: CaptionSheet
    layout: Layout | None = None
    """The dataset's files, if a folder was named and not a sheet."""
    origin: Path | None = None
    """The file that a new sheet is copied from, if it is one file."""
    notes: tuple[str, ...] = ()


def open_captions(path: Path, reading: Reading) -> Opened:
    """Return the sheet for a folder or a caption file. Nothing is written."""
    path = existing(path)
    layout = find_layout(path, needs_captions=True)
    if path.is_file() and not layout.annotations:
        return _open_table(path, layout.root, reading)

    tables = list(dict.fromkeys([*layout.tables, *sheets_with_journals(layout.root)]))
    superseded = superseded_files(tables) if len(tables) > 1 else set()
    layout = replace(layout, tables=[table for table in tables if table not in superseded])
    candidates = list(filter(_is_ours, layout.tables))
    if not candidates:
        files = ImageFiles(layout.root, MAX_DEPTH)
        try:
            source = read_sources(layout, path, files, [], _with_files(reading, files))[0]
        except NoCaptions as refusal:
            if captions_above(path) or not any(map(is_image, files.paths)):
                raise
            if reading.caption_columns and layout.tables:
                raise
            sheet = _new_name(layout.root)
            start = partial(_empty, sheet, (reading.caption_columns or ["caption"])[0])
            notes = [f"No captions were read. {refusal}"] if layout.tables else []
            return Opened(CaptionSheet(sheet, Reading(), start=start), layout, notes=tuple(notes))
        candidates = [table for table in source.files or [source.origin] if table in layout.tables]
        if layout.annotations or not candidates or not source.image_column:
            return replace(_copy_of_source(source, files, bool(layout.annotations)), layout=layout)
    if len(candidates) > 1:
        names = some_of([os.path.relpath(table, path) for table in candidates])
        raise InputError(f"{path} has captions in several sheets: {names}. Give the path of one of them.")
    opened = _open_table(candidates[0], layout.root, reading)
    return replace(opened, layout=replace(layout, tables=[t for t in layout.tables if t != candidates[0]]))


def captioned_elsewhere(opened: Opened) -> set[str]:
    """Return the pictures that have a caption in another table of the folder, or in a text file."""
    sheet, layout = opened.sheet, opened.layout
    if not layout or not sheet.path.exists():
        return set()
    files, pictures = sheet.files, set()
    texts = list(sidecars.pairs(files.paths))
    superseded = superseded_files([sheet.path]) if texts or layout.tables else set()
    for image, text in texts:
        file = sheet.root / text
        if file not in superseded and file.is_file() and file.read_bytes().strip():
            pictures.add(image)
    for table in layout.tables:
        if table.resolve() not in {sheet.path, *superseded}:
            with suppress(InputError):  # then training cannot read it either, and says why
                entries = own.read_file(table, _with_files(Reading(), files)).entries
                captioned = [entry for entry in entries if any(c.text for c in entry.captions)]
                pictures.update(paths[0] for paths in files.find(captioned)[0] if paths)
    return {os.path.normpath(sheet.root / picture) for picture in pictures}


def _is_ours(table: Path) -> bool:
    """Return whether topicap has written to the table, which then has a journal or a column of marks."""
    if journal_path(table).exists():
        return True
    if table.suffix.lower() in (".parquet", *sheets.WORKBOOKS):
        return False
    with table.open("rb") as file:
        return b"draft_hash" in file.read(4096)


def _with_files(reading: Reading, files: ImageFiles) -> Reading:
    return replace(reading, has_image=files.has_image, find_files=files.matches_name)


def _new_name(folder: Path) -> Path:
    names = (f"captions-{number}.csv" if number > 1 else "captions.csv" for number in count(1))
    return next(folder / name for name in names if not os.path.lexists(folder / name))


def _empty(sheet: Path, column: str) -> Start:
    return Start(
        new_table(sheet, ["image", column, REVIEWED if column == "caption" else f"{column}_{REVIEWED}"])
    )


def hashes(sheet: Path, files: Iterable[Path]) -> dict[str, str]:
    """Return the hash of each file by its path from the sheet, as the journal records them."""
    folder = sheet.parent.resolve()
    return {
        os.path.relpath(file.parent.resolve() / file.name, folder): content_digest(file) for file in files
    }


def _open_table(path: Path, root: Path, reading: Reading) -> Opened:
    with suppress(NotEditable):
        return Opened(CaptionSheet(path, reading, root))
    for copy in sheets_with_journals(path.parent):  # an earlier review may have made a copy already
        if path in superseded_files([copy]):
            return Opened(CaptionSheet(copy, replace(reading, encoding=None), root))

    files = ImageFiles(root, MAX_DEPTH)
    records = own.read_records(path, _with_files(reading, files))
    if isinstance(records, Source):
        return replace(_copy_of_source(records, files, is_published=False), origin=path)
    sheet, copies = _new_name(path.parent), hashes(path, [path])
    columns = choose(path, [record for _, record in records], _with_files(reading, files))
    lines = []
    for place, record in records:
        try:
            images, texts = own.images_in(record, columns.image), own.texts_in(record, columns)
        except ValueError as error:
            raise InputError(f"{path}, {place}: {error}") from None
        if not all(isinstance(image, str) for image in images):
            raise InputError(f"{path} holds the pictures themselves. Save them as files first.")
        cells = {name: _as_cell(value) for name, value in record.items() if name not in columns.captions[1:]}
        cells[columns.image] = ", ".join(map(str, images))
        if images:
            lines += [cells | {columns.captions[0]: text} for text in list(filter(None, texts)) or [""]]
    header = list(dict.fromkeys(name for line in lines for name in line))
    options = Reading(columns.image, columns.captions[:1])
    new = CaptionSheet(sheet, options, root, lambda: Start(new_table(sheet, header, lines), copies))
    return Opened(new, origin=path, notes=(_note_on_copy(path.name, sheet),))


def copy_of_records(sheet: Path, records: Records) -> Table:
    """Return a table for `sheet` with all the records' columns."""
    lines = [{name: _as_cell(value) for name, value in record.items()} for _, record in records if record]
    return new_table(sheet, list(dict.fromkeys(name for line in lines for name in line)), lines)


def _as_cell(value: Any) -> str:
    return ", ".join(map(str, leaves(value)))


def _copy_of_source(source: Source, files: ImageFiles, is_published: bool) -> Opened:
    """Return a new sheet with the captions of sidecars, photographs' metadata or a published format."""
    sheet = _new_name(files.root)
    splits = source.partition.splits if source.partition else {}
    lines = []
    entries: list[Entry] = source.entries
    for entry, paths in zip(entries, files.find(entries)[0], strict=True):
        for text in [caption.text for caption in entry.captions] or [""]:
            name = paths[0] if paths else entry.name
            lines.append({"image": name, "caption": text, "split": splits.get(entry.name, "")})

    originals = [file for file in source.files or [source.origin] if file.is_file()]
    if source.description == sidecars.TEXT_FOLDER:
        originals += [files.root / text for _, text, _ in sidecars.pairs_across_folders(files.paths)]
    suffixes = {
        sidecars.TEXT_FILES: sidecars.TEXT_SUFFIXES,
        sidecars.JSON_FILES: ("json",),
        photo_metadata.DESCRIPTION: ("xmp",),
    }.get(source.description, ())
    originals += [files.root / sidecar for _, sidecar in sidecars.pairs(files.paths, suffixes)]
    copies = hashes(sheet, originals)

    header = ["image", "caption", *(["split"] if splits else [])]
    new = CaptionSheet(sheet, Reading("image"), start=lambda: Start(new_table(sheet, header, lines), copies))
    notes = [_note_on_copy(source.title, sheet)]
    if is_published:
        notes.append(f"To train on your changes, give {sheet} as the dataset, in place of its folder.")
    return Opened(new, notes=tuple(notes))


def _note_on_copy(title: str, sheet: Path) -> str:
    return f"With your first change, the captions in {title} are copied into {sheet.name}, and changed there."
