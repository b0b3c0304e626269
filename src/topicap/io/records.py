"""The small files of figures that a stage leaves for later stages and for the tables."""

from pathlib import Path
from typing import Any

from topicap.io.files import read_stored_json, write_json

FORMAT = 1


def write_record(folder: Path, name: str, **values: Any) -> None:
    write_json(folder / f"{name}.json", {"format": FORMAT, **values})


def read_record(folder: Path, name: str) -> dict[str, Any]:
    return read_stored_json(folder / f"{name}.json", FORMAT)
