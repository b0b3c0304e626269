"""Records: the small JSON files in which a stage saves results for later stages and for the tables."""

from pathlib import Path
from typing import Any

from topicap.io.files import read_stored_json, write_json

FORMAT = 1


def write_record(folder: Path, name: str, **values: Any) -> None:
    """Save a stage's results, such as its scores, as `<name>.json` in the folder."""
    write_json(folder / f"{name}.json", {"format": FORMAT, **values})


def read_record(folder: Path, name: str) -> dict[str, Any]:
    """Return the values that `write_record` saved under this name."""
    return read_stored_json(folder / f"{name}.json", FORMAT)
