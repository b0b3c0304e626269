"""Writing files whole or not at all, and reading back the versioned ones."""

import csv
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from topicap.io.errors import InputError

_FORMULA = re.compile(r"'*\s*[-+=@]")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has ended without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def write_csv(
    path: Path, rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = (), encoding: str = "utf-8"
) -> None:
    """Write a table whose header is `columns`, or else the keys of the last row. A row may lack some.

    Text that a spreadsheet would run as a formula gets an apostrophe before it, which `read_csv` takes off.
    """
    with atomic(path) as scratch, scratch.open("w", encoding=encoding, newline="") as file:
        # The csv module quotes only the line breaks that its line terminator holds, so it is given both.
        writer = csv.DictWriter(_UnixLines(file), columns or list(rows[-1]), lineterminator="\r\n")
        writer.writeheader()
        writer.writerows({name: _add_formula_guard(cell) for name, cell in row.items()} for row in rows)


class _UnixLines:
    """Pass the rows of a CSV writer on to a file, ending each with a line feed alone."""

    def __init__(self, file: TextIO) -> None:
        self.file = file

    def write(self, row: str) -> int:
        return self.file.write(row.removesuffix("\r\n") + "\n")


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d+(\.\d*)?(e[-+]?\d+)?", cell))


def _add_formula_guard(cell: Any) -> Any:
    """Put an apostrophe before text that looks like a formula, or like a formula that has one already."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not is_number(cell) else cell


def remove_formula_guard(cell: str) -> str:
    """Remove a leading apostrophe if `write_csv` would have added it. `'=1` loses it, and `'Tis` keeps it."""
    return cell[1:] if cell.startswith("'") and _add_formula_guard(cell[1:]) == cell else cell


def read_csv(path: Path) -> list[dict[str, str]]:
    """Read a table that `write_csv` wrote."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file, restval=""))
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from error
    if any(None in row for row in rows):
        raise InputError(f"{path} has a row with more cells than its header")
    return [{name: remove_formula_guard(cell) for name, cell in row.items()} for row in rows]


def journal_path(sheet: Path) -> Path:
    """Return the hidden file in which `topicap caption` records what it wrote to a sheet."""
    return sheet.with_name(f".{sheet.name}.journal")


def check_format(path: Path, found: object, known: int) -> None:
    """Refuse a stored file whose format version this release cannot read."""
    if str(found) != str(known):
        raise InputError(
            f"{path} has format version {found}, and this topicap reads version {known}. "
            "If a newer topicap wrote it, upgrade."
        )


def read_stored_json(path: Path, version: int) -> dict[str, Any]:
    """Read a JSON object that topicap wrote, with its version under `format`."""
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    check_format(path, stored.get("format") if isinstance(stored, dict) else None, version)
    return stored


def link_or_copy(source: Path, target: Path) -> None:
    """Give a finished file a second name, at no cost in space where the file system has hard links."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:
        with atomic(target) as scratch:
            shutil.copyfile(source, scratch)


def give_usual_mode(path: Path) -> None:
    """The mode that the umask gives a new file. safetensors lets only the owner read what it writes."""
    (probe := path.with_name(f".{uuid.uuid4().hex}.partial")).touch()  # asking for the umask would change it
    mode = probe.stat().st_mode
    probe.unlink()
    with suppress(PermissionError):  # a link to a colleague's file keeps the mode that they gave it
        path.chmod(mode)
