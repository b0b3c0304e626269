"""Sheets as plain records: Excel's and other workbooks, and text in any of the ways that they are saved."""

import ast
import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from topicap.data.formats.choice import is_header
from topicap.data.formats.records import Records
from topicap.data.names import IMAGE_NAME, is_image
from topicap.data.source import SPLIT_WORDS, NoCaptions, Reading
from topicap.io.errors import InputError
from topicap.io.files import journal_path, remove_formula_guard

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
SEPARATORS = ("\t", ";", "|", ",")
SELDOM_QUOTED = ("\t", "|")
# The columns that mark the sheet of `topicap caption --output`, and results/captions.csv.
TOPICAP_COLUMNS = ({"image", "caption", "confidence"}, {"image", "true_caption"})
TOP = 50  # lines among which the header is looked for
_NAME_THEN_TEXT = re.compile(rf"(.+?{IMAGE_NAME}|\S+?)(?:\s*[:\uff1a]\s*|\s+)(.*)")
Line = tuple[int, list[str]]  # its number and its cells


def read_workbook(path: Path, reading: Reading) -> Records:
    """Every worksheet that has images and text. Those that are named after splits give the split."""
    if path.suffix.lower() == ".numbers":
        raise NoCaptions(f"{path} is in Numbers' own format. Export it as an Excel workbook or as CSV.")
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {n: book.get_sheet_by_name(n).to_python(skip_empty_area=False) for n in book.sheet_names}
    except (CalamineError, OSError) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from error
    records: Records = []
    for name, values in sheets.items():
        lines = [_trimmed(map(_as_typed, cells)) for cells in values]
        if start := _find_start({"": lines[:TOP]}, reading):
            _, header, first = start
            split = {"split": name} if len(sheets) > 1 and name.strip().lower() in SPLIT_WORDS else {}
            found = _records(header, _without_guards(path, header, enumerate(lines[first - 1 :], first)))
            records += [(f"sheet {name}, {place}", split | record) for place, record in found]
    if not records:
        raise NoCaptions(f"{path} has no worksheet in which an image's name stands beside a caption.")
    return records


def _as_typed(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def from_text(path: Path, text: str, reading: Reading) -> Records:
    top = [line[:10_000] for line in islice(io.StringIO(text), TOP)]
    start = _find_start(
        {each: [_trimmed(_cells(line, each)) for line in top] for each in SEPARATORS}, reading
    )
    if not start:
        return _records([], _without_separators(path, text, reading))
    separator, header, first_line = start
    if separator == "|":  # Kaggle's Flickr30k has one line that lacks its second bar
        text = re.sub(r"(?m)^([^|\n]+\| *\d+) {2,}(?=[^|\n]+$)", r"\1|", text)
    body = text.split("\n", first_line - 1)[-1]
    try:
        lines = list(_lines(path, body, separator, first_line, csv.QUOTE_MINIMAL))
    except InputError:
        if separator not in SELDOM_QUOTED:
            raise
        lines = list(_lines(path, body, separator, first_line, csv.QUOTE_NONE))
    for number, cells in lines:
        if header and len(cells) > len(header):
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells, and the header has {len(header)}. "
                f"Put a caption that holds {separator!r} in double quotes."
            )
        if len(cells) == 1 and not reading.names_an_image(cells[0]):
            raise InputError(
                f"{path}, line {number}: expected a file's name and a caption, but found {cells[0][:60]!r}"
            )
    return _records(header, _without_guards(path, header, lines))


def _without_guards(path: Path, header: list[str], lines: Iterable[Line]) -> Iterable[Line]:
    """Remove the apostrophes that topicap put before formulas, if this is a sheet that topicap wrote.

    Such a sheet is known by its columns, which survive copying and saving as a workbook, or by its journal,
    which survives a change of columns. In any other sheet, every apostrophe is the author's.
    """
    has_our_columns = any(columns <= set(header) for columns in TOPICAP_COLUMNS)
    has_journal = journal_path(path).exists() or journal_path(path.with_suffix(".csv")).exists()
    if not (has_our_columns or has_journal):
        return lines
    return [(number, [remove_formula_guard(cell) for cell in cells]) for number, cells in lines]


def _records(header: list[str], lines: Iterable[Line]) -> Records:
    """The header comes again in files that were joined."""
    body = [(number, cells) for number, cells in lines if cells and cells != header]
    columns: dict[str, None] = {}
    for at in range(max([len(header), *(len(cells) for _, cells in body)])):
        name = header[at] if at < len(header) and header[at] else "column"
        columns[f"{name} {at + 1}" if name in columns or name == "column" else name] = None
    return [(f"line {number}", dict(zip_longest(columns, map(_value, cells)))) for number, cells in body]


def _value(cell: str) -> Any:
    """A sheet may hold a list in its printed form."""
    if cell.startswith("[") and re.fullmatch(r"""\[\s*['"].*['"]\s*\]""", cell, re.DOTALL):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(cell)
    return cell or None


def _trimmed(cells: Iterable[str]) -> list[str]:
    trimmed = [cell.strip() for cell in cells]
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return trimmed


def _find_start(
    tops: Mapping[str, Sequence[list[str]]], reading: Reading
) -> tuple[str, list[str], int] | None:
    """The separator, the header and the first line of data, from each separator's split of the top.

    A title may stand above them. A name without a suffix counts only where no line has a surer sign.
    """
    for names_an_image in (Reading().names_an_image, reading.names_an_image):
        for at in range(max(map(len, tops.values()))):
            for separator, lines in tops.items():
                cells = lines[at]
                alone = (
                    cell
                    for cell in cells
                    if not separator or not re.search(r"[\t;|,]", cell) or "://" in cell
                )
                if len(cells) > 1 and any(map(names_an_image, alone)):
                    others = (
                        n
                        for n in reversed(range(at))
                        if lines[n] and not re.search(IMAGE_NAME, " ".join(lines[n]))
                    )
                    above = next(others, -1)
                    return (
                        separator,
                        lines[above] if above >= 0 and len(lines[above]) >= len(cells) else [],
                        above + 2,
                    )
                if is_header(cells, reading):
                    return separator, cells, at + 2
    return None


def _without_separators(path: Path, text: str, reading: Reading) -> list[Line]:
    """On each line a name, then a colon or a space, then the caption."""
    lines = [(n, line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    split = [
        (n, list(m.groups()) if (m := _NAME_THEN_TEXT.fullmatch(line[:10_000])) else [line])
        for n, line in lines
    ]
    if 2 * sum(len(cells) > 1 and reading.names_an_image(cells[0]) for _, cells in split[:TOP]) <= len(
        split[:TOP]
    ):
        raise NoCaptions(
            f"{path} has no header, and no line with an image's file name and a caption. "
            "Call the columns `image` and `caption`, or name them with --image-column and --caption-column."
        )
    return [(number, cells) for number, cells in split if not cells[0].startswith("#")]


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=separator != "\t"), [])


def _lines(path: Path, text: str, separator: str, first_line: int, quoting: Any) -> Iterator[Line]:
    if quoting != csv.QUOTE_NONE:
        text = re.sub(r'(?m)" +$', '"', text)  # spaces after a line's last quote
    reader = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        quoting=quoting,
        strict=True,
        skipinitialspace=separator != "\t",
    )
    line = first_line
    try:
        for cells in map(_trimmed, reader):
            later_lines = (later for cell in cells for later in cell.split("\n")[1:])
            if any(is_image(part.strip()) for later in later_lines for part in later.split(separator)[:-1]):
                raise csv.Error("it runs on into the lines below")
            is_comment = cells and cells[0].startswith("#") and not any(map(is_image, cells))
            if cells and not is_comment:
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        if "limit" in str(error):
            raise InputError(
                f"{path}, line {line}: a cell is far too long, or a quote is not closed."
            ) from error
        raise InputError(
            f"{path}, line {line}: a quote is not closed, or stands inside a quoted cell ({error}). "
            'Within double quotes, write a quote as "".'
        ) from error
