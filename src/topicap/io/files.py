"""Writing topicap's own files atomically, and reading them back with checks."""

import csv
import json
import os
import re
import shutil
import uuid
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from topicap.io.errors import InputError

_FORMULA = re.compile(r"'*\s*[-+=@]")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. The file replaces `path` only if the block raises no error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write text atomically, in UTF-8."""
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any) -> None:
    """Write a value atomically as indented JSON, in UTF-8."""
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def write_csv(
    path: Path, records: Sequence[Mapping[str, Any]], columns: Sequence[str] = (), encoding: str = "utf-8"
) -> None:
    """Write a CSV file atomically. The header is `columns`, or else the keys of the last record.

    A record's missing keys become empty cells. Text that a spreadsheet would run as a formula gets an
    apostrophe before it, which `read_csv` removes.
    """
    with atomic(path) as temporary, temporary.open("w", encoding=encoding, newline="") as file:
        # The csv module quotes only the line breaks that its line terminator holds, so it is given both.
        writer = csv.DictWriter(_UnixLines(file), columns or list(records[-1]), lineterminator="\r\n")
        writer.writeheader()
        writer.writerows(
            {name: add_formula_guard(cell) for name, cell in record.items()} for record in records
        )


class _UnixLines:
    """A file wrapper for a CSV writer that replaces the CRLF at the end of each line with LF."""

    def __init__(self, file: TextIO) -> None:
        self.file = file

    def write(self, line: str) -> int:
        return self.file.write(line.removesuffix("\r\n") + "\n")


def is_number(cell: str) -> bool:
    """Return whether a cell holds only a number, such as `-1.5` or `2e-4`."""
    return bool(re.fullmatch(r"[-+]?\d+(\.\d*)?(e[-+]?\d+)?", cell))


def add_formula_guard(cell: Any) -> Any:
    """Put an apostrophe before text such as `=1`, and also before `'=1`, so that reading can undo it."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not is_number(cell):
        return f"'{cell}"
    return cell


def remove_formula_guard(cell: str) -> str:
    """Remove a leading apostrophe if `write_csv` would have added it. `'=1` loses it, and `'Tis` keeps it."""
    return cell[1:] if cell.startswith("'") and add_formula_guard(cell[1:]) == cell else cell


def read_csv(path: Path) -> list[dict[str, str]]:
    """Return the records of a file that `write_csv` wrote."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            records = list(csv.DictReader(file, restval=""))
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from error
    if any(None in record for record in records):
        raise InputError(f"{path} has a row with more cells than its header")
    return [{name: remove_formula_guard(cell) for name, cell in record.items()} for record in records]


def journal_path(sheet: Path) -> Path:
    """Return the path of the hidden file in which `topicap caption` records what it wrote to a sheet."""
    return sheet.with_name(f".{sheet.name}.journal")


def sheets_with_journals(folder: Path) -> list[Path]:
    """Return the sheets directly in a folder that have a journal beside them."""
    journals = sorted(folder.glob(".*.journal"))
    sheets = (
        journal.with_name(journal.name.removeprefix(".").removesuffix(".journal")) for journal in journals
    )
    return [sheet for sheet in sheets if sheet.is_file()]


def check_format(path: Path, found: object, known: int) -> None:
    """Raise an error if the format version `found` in a file is not the `known` one."""
    if str(found) != str(known):
        raise InputError(
            f"{path} has format version {found}, and this topicap reads version {known}. "
            "If a newer topicap wrote it, upgrade."
        )


def read_stored_json(path: Path, version: int) -> dict[str, Any]:
    """Return a JSON object that topicap wrote, after checking that its `format` key equals `version`."""
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    check_format(path, stored.get("format") if isinstance(stored, dict) else None, version)
    return stored


def link_or_copy(source: Path, target: Path) -> None:
    """Make `target` a hard link to `source`, or a copy if the file system does not allow a link."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:
        with atomic(target) as temporary:
            shutil.copyfile(source, temporary)


def set_default_permissions(path: Path) -> None:
    """Give a file the default permissions. safetensors writes files that only their owner can read."""
    # The umask cannot be read without setting it, so a new file shows what it gives.
    probe = path.with_name(f".{uuid.uuid4().hex}.partial")
    probe.touch()
    mode = probe.stat().st_mode
    probe.unlink()
    with suppress(PermissionError):  # a hard link to another user's file cannot be changed
        path.chmod(mode)


def read_json_or_empty(path: Path) -> dict[str, Any]:
    """Return the JSON object in a cache file, or an empty one if the file is missing or damaged."""
    try:
        return dict(json.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError):
        return {}


_ENDINGS = {".parquet": b"PAR1", ".arrow": b"ARROW1", ".csv": b"\n", ".txt": b"\n", ".jpg": b"\xff\xd9"}


def is_complete(path: Path, size: int | None = None) -> bool:
    """Return whether a file exists and is not truncated.

    If `size` is given, the file must have that size. Otherwise it must end as files of its format do.
    """
    try:
        actual_size = path.stat().st_size
        if size is not None:
            return actual_size == size
        with path.open("rb") as file:
            if path.suffix == ".safetensors":
                header_end = 8 + int.from_bytes(file.read(8), "little")
                tensors = json.loads(file.read(min(header_end, actual_size) - 8)).values()
                data_size = max(tensor.get("data_offsets", [0])[-1] for tensor in tensors)
                return actual_size == header_end + data_size
            if path.suffix == ".json":
                return json.load(file) is not None
            if path.suffix == ".pt":
                return zipfile.is_zipfile(file)
            ending = _ENDINGS.get(path.suffix, b"")
            file.seek(-len(ending), 2)
            return actual_size > 2 * len(ending) and file.read() == ending
    except (OSError, ValueError):
        return False


RECORD_FORMAT = 1


def write_record(folder: Path, name: str, **values: Any) -> None:
    """Save a stage's results, such as its scores, as `<name>.json` in the folder."""
    write_json(folder / f"{name}.json", {"format": RECORD_FORMAT, **values})


def read_record(folder: Path, name: str) -> dict[str, Any]:
    """Return the values that `write_record` saved under this name."""
    return read_stored_json(folder / f"{name}.json", RECORD_FORMAT)
