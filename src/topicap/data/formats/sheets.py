"""Reading workbooks and delimited text files into flat records.

The cells come from python-calamine or from the `csv` module. This module only finds the separator and the
header, since a file states neither.
"""

import ast
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook

from topicap.data.drafts import has_marks
from topicap.data.formats.choice import is_header
from topicap.data.formats.records import Records
from topicap.data.names import IMAGE_NAME, is_image, split_names
from topicap.data.source import SPLIT_WORDS, NoCaptions, Reading
from topicap.io.errors import InputError
from topicap.io.files import journal_path, remove_formula_guard

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
SEPARATORS = ("\t", ";", "|", ",")
OFTEN_UNQUOTED = ("\t", "|")  # files with these separators are often written with no quoting at all
# The columns that mark the sheet of `topicap caption --output`, and results/captions.csv.
TOPICAP_COLUMNS = ({"image", "caption", "confidence"}, {"image", "true_caption"})
TOP_LINES = 50  # the separator and the header are found from this many lines
_NAME_THEN_TEXT = re.compile(rf"(.+?{IMAGE_NAME}|\S+?)(?:\s*[:\uff1a]\s*|\s+)(.*)")


class Line(NamedTuple):
    """One line of a table. If a quoted cell holds line breaks, it spans several lines of the file."""

    number: int
    cells: list[str]  # without the empty ones at the end
    width: int  # the number of cells, with the empty ones


class Start(NamedTuple):
    """Where a table begins, below any title."""

    number: int  # of the header's line, or else of the first line of data
    has_header: bool


def read_workbook(path: Path, reading: Reading) -> Records:
    """Return the records of all worksheets that name images. A worksheet's name may give the split."""
    if path.suffix.lower() == ".numbers":
        raise NoCaptions(f"{path} is in Numbers' own format. Export it as an Excel workbook or as CSV.")
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {n: book.get_sheet_by_name(n).to_python(skip_empty_area=False) for n in book.sheet_names}
    except (CalamineError, OSError) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from error
    records: Records = []
    for name, values in sheets.items():
        lines = [_line(number, list(map(_as_typed, cells))) for number, cells in enumerate(values, 1)]
        start = _find_start(lines[:TOP_LINES], reading)
        if start:
            split = {"split": name} if len(sheets) > 1 and name.strip().lower() in SPLIT_WORDS else {}
            found = _records(path, lines[start.number - 1 :], start.has_header)
            found = _skipped(lines[: start.number - 1]) + [(place, split | record) for place, record in found]
            records += [(f"sheet {name}, {place}", record) for place, record in found]
    if not records:
        raise NoCaptions(f"{path} has no worksheet in which an image's name stands beside a caption.")
    return records


def _as_typed(value: Any) -> str:
    """Return a workbook's cell as text. Workbooks store the number 7 as 7.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def from_text(path: Path, text: str, reading: Reading) -> Records:
    """Return the records of a CSV file, a file with another separator, or a list of `name caption` lines."""
    if not text.strip():
        raise NoCaptions(f"{path} is empty.")
    found = find_table(text, reading)
    if found:
        separator, start = found
        if start.has_header or not _is_name_then_text(text, reading, unless=separator):
            above = [line for line in _top(text, separator) if line.number < start.number]
            return _skipped(above) + _delimited(path, text, separator, start, reading)
    if _is_name_then_text(text, reading):
        return _records(path, list(_names_and_texts(text)), has_header=False)
    # No line names an image. If the file is a regular table all the same, its columns can be shown.
    for separator in SEPARATORS:
        widths = {line.width for line in _top(text, separator) if line.cells}
        if len(widths) == 1 and widths != {1}:
            with suppress(InputError):
                return _delimited(path, text, separator, Start(1, has_header=True), reading)
    raise NoCaptions(
        f"{path} has no header, and no line with an image's file name and a caption. "
        "Call the columns `image` and `caption`, or name them with --image-column and --caption-column."
    )


# Finding the separator and the header


def find_table(text: str, reading: Reading) -> tuple[str, Start] | None:
    """Return the separator and the start of the table in a text, or None if no separator makes one."""
    tops = {separator: _top(text, separator) for separator in SEPARATORS}
    starts = {separator: start for separator, top in tops.items() if (start := _find_start(top, reading))}
    if not starts:
        return None
    separator = max(starts, key=lambda each: _fit(tops[each], starts[each], reading))
    return separator, starts[separator]


def _top(text: str, separator: str) -> list[Line]:
    """Return the first lines of the table, as far as they can be parsed with this separator."""
    lines: list[Line] = []
    with suppress(csv.Error):
        lines.extend(islice(_parse(text[:1_000_000], separator, strict=False), TOP_LINES))
    return lines


def _image_cells(line: Line, reading: Reading) -> list[str]:
    if len(line.cells) < 2:
        return []
    return [cell for cell in line.cells if reading.names_an_image(split_names(cell)[0])]


def _find_start(top: Sequence[Line], reading: Reading) -> Start | None:
    """Return where the table begins: at a header with usual names, or just above the first image name."""
    # A word in a title may also be an image's name without its suffix, so such names are tried last.
    for lookup in (Reading(), reading):
        for index, line in enumerate(top):
            if _image_cells(line, lookup):
                return _start_above(top[:index], line, has_suffix=lookup is not reading)
            if is_header(line.cells, reading):
                return Start(line.number, has_header=True)
    return None


def _start_above(above: Sequence[Line], first: Line, has_suffix: bool) -> Start:
    """Return the start of a table whose header, if it has one, is in words that we do not know."""

    def filled(line: Line) -> int:
        return sum(map(bool, line.cells))

    upwards = [line for line in reversed(above) if line.cells]
    block = list(takewhile(lambda line: line.width > 1, upwards))[::-1]
    wide = [line for line in block if len(line.cells) >= len(first.cells)]
    if not wide:
        return Start(first.number, has_header=False)
    # Lines without an image may follow the header, but none has more cells filled than the header has.
    header = max(wide, key=filled)
    is_data = not has_suffix and any(len(cell.split()) > 4 for cell in header.cells)  # its image is missing
    return Start(header.number, has_header=not is_data)


def _fit(top: Sequence[Line], start: Start, reading: Reading) -> tuple[bool, float, int]:
    """Return a key that is greatest for the separator that makes the most regular table of these lines."""
    lines = [line for line in top if line.cells]
    table = [line for line in lines if line.number >= start.number]
    widths = Counter(line.width for line in table if line.width > 1)
    names = (cell for line in table for cell in _image_cells(line, reading))
    plain_names = sum(not re.search(r"[\t;|,]", name) for name in names)
    return is_header(table[0].cells, reading), max(widths.values(), default=0) / len(lines), plain_names


# Parsing


def _line(number: int, cells: list[str]) -> Line:
    stripped = [cell.strip() for cell in cells]
    while stripped and not stripped[-1]:
        stripped.pop()
    return Line(number, stripped, len(cells))


def _parse(
    text: str, separator: str, first: int = 1, strict: bool = True, quoting: Any = csv.QUOTE_MINIMAL
) -> Iterator[Line]:
    """Yield the table's lines, numbered from `first`. A `csv.Error` gets the line's number as an argument."""
    reader = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        quoting=quoting,
        strict=strict,
        skipinitialspace=separator != "\t",
    )
    number = first
    try:
        for cells in reader:
            yield _line(number, cells)
            number = first + reader.line_num
    except csv.Error as error:
        raise csv.Error(str(error), number) from error


def _delimited(path: Path, text: str, separator: str, start: Start, reading: Reading) -> Records:
    body = text.split("\n", start.number - 1)[-1]
    if separator == "|" and "comment_number" in body[:100]:  # one line of Kaggle's Flickr30k lacks a bar
        body = re.sub(r"(?m)^([^|\n]+\| *\d+) {2,}(?=[^|\n]+$)", r"\1|", body)
    lines = [line for line in _parse_whole(path, body, separator, start.number, reading) if line.cells]
    header = lines[0].cells if start.has_header and lines else []
    if header and len(lines) == 1:
        raise NoCaptions(f"{path} has a header and no lines below it. Add a line for each image and caption.")
    table, comments = [], []
    for line in lines:
        is_first = line is lines[0]
        if (
            not is_first
            and line.cells[0].startswith("#")
            and not any(map(reading.names_an_image, line.cells))
        ):
            comments.append((f"line {line.number}", dict[str, Any]()))
            continue
        if header and len(line.cells) > len(header):
            raise InputError(
                f"{path}, line {line.number}: {len(line.cells)} cells, and the header has {len(header)}. "
                f"Put a caption that holds {separator!r} in double quotes."
            )
        if line.width == 1 and not reading.names_an_image(line.cells[0]):
            raise InputError(
                f"{path}, line {line.number}: expected a file's name and a caption, "
                f"but found {line.cells[0][:60]!r}"
            )
        table.append(line)
    return _records(path, table, start.has_header) + comments


def _parse_whole(path: Path, body: str, separator: str, first: int, reading: Reading) -> list[Line]:
    """Return the lines as `csv` reads them. If the quotes cannot be CSV's, they are a part of the text."""
    try:
        try:
            lines = list(_parse(body, separator, first))
        except csv.Error:
            lines = list(
                _parse(re.sub(r'(?m)" +$', '"', body), separator, first)
            )  # spaces after a last quote
        _check_no_lines_joined(lines, body, separator, reading)
        return lines
    except csv.Error as error:
        cause, number = error.args
    if separator in OFTEN_UNQUOTED:
        with suppress(csv.Error):
            return list(_parse(body, separator, first, quoting=csv.QUOTE_NONE))
    if "limit" in cause:
        raise InputError(
            f"{path}, line {number}: a cell is far too long, or a quote is not closed. "
            f"The limit is {csv.field_size_limit():,} characters."
        )
    raise InputError(
        f"{path}, line {number}: a quote is not closed, or stands inside a quoted cell ({cause}). "
        'Within double quotes, write a quote as "".'
    )


def _check_no_lines_joined(lines: list[Line], body: str, separator: str, reading: Reading) -> None:
    """Raise `csv.Error` if two stray quotes have joined lines that each have an image's name and text."""
    texts, first = body.split("\n"), lines[0].number
    ends = [line.number for line in lines[1:]] + [first + len(texts)]
    for line, end in zip(lines, ends, strict=True):
        if end - line.number < 2 or not line.cells:
            continue
        parts = [text.split(separator) for text in texts[line.number - first : end - first] if text.strip()]
        if len(parts) < 2 or min(map(len, parts)) < max(2, line.width):
            continue
        if any(sum(any(map(str.isalnum, cell)) for cell in cells) < 2 for cells in parts):
            continue
        for column in (*range(len(line.cells)), -1):
            if all(reading.names_an_image(cells[column].strip()) for cells in (line.cells, *parts)):
                raise csv.Error("it runs on into the lines below", line.number)


def _names_and_texts(text: str) -> Iterator[Line]:
    """Yield the lines of a file in which a name is followed by a colon or a space, and then its caption."""
    for number, line in enumerate(io.StringIO(text), 1):
        if line.strip():
            match = _NAME_THEN_TEXT.fullmatch(line.strip())
            name, caption = match.groups() if match else (line, "")
            yield _line(number, ["", line] if name == "#" else [name, caption])


def _is_name_then_text(text: str, reading: Reading, unless: str | None = None) -> bool:
    """Return whether most lines start with an image's name, and the separator `unless` does not follow it."""
    top = [line[:1000] for line in text[:1_000_000].split("\n")[:TOP_LINES] if line.strip()]
    names = []
    for text_line, line in zip(top, _names_and_texts("\n".join(top)), strict=True):
        is_delimited = unless and any(reading.names_an_image(c.strip(' "')) for c in text_line.split(unless))
        if len(line.cells) > 1 and reading.names_an_image(line.cells[0]) and not is_delimited:
            names.append(line.cells[0])
    # Plain sentences that start with "A" do not name the image a.jpg.
    is_one_word = len({name.lower() for name in names}) == 1 and not is_image(names[0])
    return 2 * len(names) > len(top) and not is_one_word


# Making records


def _skipped(above: Iterable[Line]) -> Records:
    """Return an empty record for each line of several cells above the header, so that it is counted."""
    return [(f"line {line.number}", {}) for line in above if sum(map(bool, line.cells)) > 1]


def _records(path: Path, lines: Sequence[Line], has_header: bool) -> Records:
    """Return a record for each line. Repeats of the header, as in files that were joined, are left out."""
    header = lines[0].cells if has_header and lines else []
    body = [line for line in lines if line.cells and line.cells != header]
    columns = column_names(header, max([len(header), *(len(line.cells) for line in body)]))
    has_guards = was_written_by_topicap(path, header)
    records = []
    for line in body:
        cells = map(remove_formula_guard, line.cells) if has_guards else line.cells
        records.append((f"line {line.number}", dict(zip_longest(columns, map(cell_value, cells)))))
    return records


def column_names(header: Sequence[str], width: int) -> list[str]:
    """Return a distinct name for each column. One whose name is missing or repeated gets its number."""
    columns: dict[str, None] = {}
    for index in range(width):
        name = header[index] if index < len(header) and header[index] else "column"
        columns[f"{name} {index + 1}" if name in columns or name == "column" else name] = None
    return list(columns)


def was_written_by_topicap(path: Path, header: list[str]) -> bool:
    """Return whether topicap wrote this sheet, and so put an apostrophe before cells that look like formulas.

    Such a sheet is known by its columns, which survive copying and saving as a workbook, or by its journal,
    which survives a change of columns. In any other sheet, every apostrophe is the author's.
    """
    has_our_columns = has_marks(header) or any(columns <= set(header) for columns in TOPICAP_COLUMNS)
    return has_our_columns or journal_path(path).exists() or journal_path(path.with_suffix(".csv")).exists()


def cell_value(cell: str) -> Any:
    """Return the cell's text, None if it is empty, or a list if it holds one as pandas prints it."""
    if cell.startswith("[") and re.fullmatch(r"""\[\s*['"].*['"]\s*\]""", cell, re.DOTALL):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(cell)
    return cell or None
