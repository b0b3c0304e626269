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
from typing import Any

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
    """Without `columns`, the last row names them. A row may lack some.

    Text that a spreadsheet would run as a formula gets an apostrophe before it, which `read_csv` takes off.
    """
    with atomic(path) as scratch, scratch.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, columns or list(rows[-1]), lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: _inert(cell) for name, cell in row.items()} for row in rows)


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d+(\.\d*)?(e[-+]?\d+)?", cell))


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not is_number(cell) else cell


def read_csv(path: Path) -> list[dict[str, str]]:
    """A table that `write_csv` wrote."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file, restval=""))
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from error
    if any(None in row for row in rows):
        raise InputError(f"{path} has a row with more cells than its header")
    return [
        {n: cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell for n, cell in row.items()}
        for row in rows
    ]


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
