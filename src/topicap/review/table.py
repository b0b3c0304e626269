"""A CSV, JSON or JSON Lines file whose cells can be changed. Lines that are not changed keep their text.

Every line is held in its encoded form too, so that saving a large table only joins bytes.
"""

import codecs
import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from topicap.data.formats import own, records, sheets
from topicap.data.source import Reading
from topicap.io.files import add_formula_guard, remove_formula_guard
from topicap.io.text import parse_json


@dataclass(slots=True, eq=False)
class Line:
    cells: dict[str, Any]  # as the file has them
    encoded: bytes = b""  # in UTF-8, without the line break


class Table:
    """The columns and lines of a file. A subclass gives the format."""

    def __init__(self, columns: Iterable[str]) -> None:
        self.columns = list(columns)
        self.lines: list[Line] = []

    def text(self, line: Line, column: str) -> str:
        """Return a cell as text, which is empty if the line lacks that column."""
        cell = line.cells.get(column)
        return "" if cell is None else str(cell).strip()

    def set(self, line: Line, values: Mapping[str, Any]) -> None:
        """Change cells of a line. A column is added when it first gets a value, and "" clears a cell."""
        for column, value in values.items():
            if value == "" and column not in self.columns:
                continue
            self.add_column(column)
            line.cells[column] = self._as_stored(value)
        line.encoded = self._encode(line).encode(errors="backslashreplace")

    def append(self, values: Mapping[str, Any]) -> None:
        self.lines.append(Line({}))
        self.set(self.lines[-1], values)

    def add_column(self, column: str) -> None:
        if column not in self.columns:
            self.columns.append(column)

    def remove_if_empty(self, column: str) -> None:
        if column in self.columns and not any(self.text(line, column) for line in self.lines):
            self._remove_column(column)

    def _remove_column(self, column: str) -> None:
        self.columns.remove(column)
        for line in self.lines:
            if line.cells:
                line.cells.pop(column, None)
                self.set(line, {})

    def content(self) -> bytes:
        """Return the whole file."""
        raise NotImplementedError

    def _as_stored(self, value: Any) -> Any:
        return value

    def _encode(self, line: Line) -> str:
        raise NotImplementedError


class JsonTable(Table):
    """A list of flat objects, or one object on each line."""

    def __init__(self, columns: Iterable[str], is_json_lines: bool) -> None:
        super().__init__(columns)
        self.is_json_lines = is_json_lines

    def set(self, line: Line, values: Mapping[str, Any]) -> None:
        super().set(line, {key: value for key, value in values.items() if value != "" or key in line.cells})

    def content(self) -> bytes:
        encoded = [line.encoded for line in self.lines]
        if self.is_json_lines:
            return b"\n".join([*encoded, b""])
        return b"[\n " + b",\n ".join(encoded) + b"\n]\n"

    def _encode(self, line: Line) -> str:
        return json.dumps(line.cells, ensure_ascii=False)


class DelimitedTable(Table):
    """A CSV file with any separator. It is saved in UTF-8, whatever encoding it had."""

    def __init__(self, columns: Iterable[str], separator: str = ",") -> None:
        super().__init__(columns)
        self.separator = separator
        self.title = ""  # the lines above the header
        self.header = self._joined(map(add_formula_guard, self.columns))
        self.newline = "\n"
        self.original_encoding = "utf-8-sig"

    def text(self, line: Line, column: str) -> str:
        return remove_formula_guard(super().text(line, column))

    def add_column(self, column: str) -> None:
        if column in self.columns:
            return
        self.columns.append(column)
        self.header += self.separator + self._joined([add_formula_guard(column)])
        separator = self.separator.encode()
        for line in self.lines:
            if line.encoded:
                line.encoded += separator

    def _remove_column(self, column: str) -> None:
        (names,) = csv.reader([self.header], delimiter=self.separator)
        del names[self.columns.index(column)]
        self.header = self._joined(names)
        super()._remove_column(column)

    def content(self) -> bytes:
        top = (self.title + self.header).encode()
        content = self.newline.encode().join([top, *[line.encoded for line in self.lines], b""])
        if self.original_encoding == "utf-8" or (self.original_encoding == "ascii" and content.isascii()):
            return content
        return codecs.BOM_UTF8 + content  # without it, Excel would assume another encoding

    def _as_stored(self, value: Any) -> str:
        return str(add_formula_guard(value))

    def _encode(self, line: Line) -> str:
        return self._joined(line.cells.get(column, "") for column in self.columns)

    def _joined(self, cells: Iterable[str]) -> str:
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=self.separator).writerow(cells)
        return buffer.getvalue().removesuffix("\r\n")


def new_table(path: Path, columns: Sequence[str], lines: Iterable[Mapping[str, Any]] = ()) -> Table:
    """Return a table in the format that the suffix of `path` selects."""
    suffix = path.suffix.lower()
    table: Table
    if suffix in own.JSON_SUFFIXES:
        table = JsonTable(columns, is_json_lines=suffix != ".json")
    else:
        table = DelimitedTable(columns, "\t" if suffix == ".tsv" else ",")
    for values in lines:
        table.append(values)
    return table


def read_table(path: Path, reading: Reading) -> Table | None:
    """Return the table in a file, or None if the file's form does not allow changing it in place."""
    suffix = path.suffix.lower()
    if suffix == ".parquet" or suffix in sheets.WORKBOOKS:
        return None
    text = reading.text(path)
    return _read_json(path, text) if suffix in own.JSON_SUFFIXES else _read_delimited(path, text, reading)


def _read_json(path: Path, text: str) -> JsonTable | None:
    is_json_lines = records.is_json_lines(text) or (
        path.suffix.lower() != ".json" and text.lstrip()[:1] != "["
    )
    if is_json_lines:
        lines = enumerate(text.split("\n"), 1)
        objects = [parse_json(line, path, number) for number, line in lines if line.strip()]
    else:
        objects = parse_json(text, path)
    if not isinstance(objects, list) or not all(isinstance(each, dict) for each in objects):
        return None
    table = JsonTable(dict.fromkeys(key for each in objects for key in each), is_json_lines)
    table.lines = [Line(each) for each in objects]
    for line in table.lines:
        table.set(line, {})
    return table


def _read_delimited(path: Path, text: str, reading: Reading) -> DelimitedTable | None:
    # Looking up names that have no suffix indexes every file, so it is tried last.
    found = sheets.find_table(text, Reading(reading.image_column, reading.caption_columns))
    found = found or sheets.find_table(text, reading)
    if not found or not found[1].has_header:
        return None
    separator, start = found
    encoding = reading.encodings[path]
    with path.open(encoding=encoding, newline="") as file:  # `text` has lost the original line breaks
        texts = file.readlines()
    texts[0] = texts[0].removeprefix("\ufeff")
    body = texts[start.number - 1 :]
    reader = csv.reader(body, delimiter=separator, strict=True, skipinitialspace=separator != "\t")
    try:
        header = next(reader)
        table = DelimitedTable(sheets.column_names([cell.strip() for cell in header], len(header)), separator)
        end = reader.line_num
        table.title = "".join(texts[: start.number - 1])
        table.header = "".join(body[:end]).rstrip("\r\n")
        table.newline = "".join(body[:end]).removeprefix(table.header) or "\n"
        table.original_encoding = encoding.lower()
        for cells in reader:
            original, end = "".join(body[end : reader.line_num]).rstrip("\r\n"), reader.line_num
            line = Line(dict(zip(table.columns, cells, strict=False)))
            if len(cells) > len(header):
                if "".join(cells[len(header) :]).strip():
                    return None
                table.set(line, {})
            elif cells:
                line.encoded = (original + separator * (len(header) - len(cells))).encode()
            table.lines.append(line)
    except csv.Error:
        return None
    if len(table.lines) + 1 == len(body):
        return table
    # A cell holds line breaks, or else stray quotes have joined lines. The reader can tell which.
    count = sum(bool(record) for _, record in sheets.from_text(path, text, reading))
    return table if count <= len(table.lines) else None
