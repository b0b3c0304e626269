"""Splitting a sheet, saved as text in any of the ways that spreadsheets do, into a header and rows."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from topicap.data.forms.columns import RENAME, is_header, names_an_image
from topicap.data.names import IMAGE_NAME
from topicap.io.errors import InputError
from topicap.io.text import read_text

SEPARATORS = ("\t", ";", "|", ",")
SELDOM_QUOTED = ("\t", "|")
TOP = 50  # rows among which the header is looked for
Numbered = tuple[int, list[str]]


class Table(NamedTuple):
    header: list[Any]  # empty if there is none
    rows: list[tuple[str, list[Any]]]  # each after its place, such as "line 7"


def read_sheet(path: Path) -> Table:
    text = read_text(path)
    separator, header, first_line = _find_start(path, text)
    if separator == "|":  # Kaggle's Flickr30k has one row that lacks its second bar
        text = re.sub(r"(?m)^([^|\n]+\| *\d+) {2,}(?=[^|\n]+$)", r"\1|", text)
    lines = text.split("\n", first_line - 1)[-1]
    try:
        rows = list(_rows(path, lines, separator, first_line, csv.QUOTE_MINIMAL))
    except InputError:
        if separator not in SELDOM_QUOTED:
            raise
        rows = list(_rows(path, lines, separator, first_line, csv.QUOTE_NONE))
    rows = [(line, row) for line, row in rows if row != header]  # the header comes again in joined files
    for line, row in rows:
        if header and len(row) > len(header):
            raise InputError(
                f"{path}, line {line}: {len(row)} cells, and the header has {len(header)}. "
                f"Put a caption that holds {separator!r} in double quotes."
            )
    return Table(header, [(f"line {line}", row) for line, row in rows])


def _trimmed(row: list[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _find_start(path: Path, text: str) -> tuple[str, list[str], int]:
    """The separator, the header, and the line on which the data begins. A title may stand above them."""
    lines = [line[:10_000] for line in islice(io.StringIO(text), TOP)]
    tops = {each: [_trimmed(_one_row(line, each)) for line in lines] for each in SEPARATORS}
    for number in range(len(lines)):
        for separator, rows in tops.items():
            row = rows[number]
            if len(row) > 1 and any(_is_one_name(cell) for cell in row):
                others = (
                    n for n in reversed(range(number)) if rows[n] and not re.search(IMAGE_NAME, lines[n])
                )
                above = next(others, -1)
                return (
                    separator,
                    rows[above] if above >= 0 and len(rows[above]) >= len(row) else [],
                    above + 2,
                )
            if is_header(row):
                return separator, row, number + 2
    raise InputError(
        f"{path} has no header and no row with an image's file name and a caption, separated by commas, "
        f"semicolons, tabs or bars. {RENAME}"
    )


def _is_one_name(cell: str) -> bool:
    return names_an_image(cell) and not any(separator in cell for separator in SEPARATORS)


def _one_row(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=separator != "\t"), [])


def _rows(path: Path, text: str, separator: str, first_line: int, quoting: Any) -> Iterator[Numbered]:
    if quoting != csv.QUOTE_NONE:
        text = re.sub(r'(?m)" +$', '"', text)  # spaces after a row's last quote
    reader = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        quoting=quoting,
        strict=True,
        skipinitialspace=separator != "\t",
    )
    line = first_line
    try:
        for row in reader:
            later_lines = (later for cell in row for later in cell.split("\n")[1:])
            if any(names_an_image(part) for later in later_lines for part in later.split(separator)[:-1]):
                raise csv.Error("it runs on into the rows below")
            cells = _trimmed(row)
            is_comment = cells and cells[0].startswith("#") and not any(map(names_an_image, cells))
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
