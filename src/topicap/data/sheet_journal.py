"""The hidden journal beside a sheet of captions: a JSON Lines file to which topicap only appends.

Each line has the key `format`, and one of these:

- `image`: a model's captions of one image, from which `topicap caption` resumes;
- `changes`: what was changed on the review page;
- `copies`: files whose captions the sheet also holds, each with a hash. They are the files that the sheet was
  made from, and the sidecars that were exported from it;
- `images`: the folder that holds the images, as a path from the sheet. A copy of a sheet may lie elsewhere;
- `created`: the sheet was started anew, so all earlier lines but those with `image` are about another sheet.

topicap 0.1 also wrote lines with `written`, which are ignored.
"""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from topicap.io.digests import content_digest
from topicap.io.errors import InputError
from topicap.io.files import check_format, journal_path

FORMAT = 1


def append_line(journal: Path, **line: Any) -> None:
    """Append a line with the given fields."""
    with journal.open("a", encoding="ascii") as file:
        # The line break comes first, so that it also ends a line that an interruption left unfinished.
        file.write("\n" + json.dumps({"format": FORMAT, **line}))


def read_lines(journal: Path, *keys: str) -> list[dict[str, Any]]:
    """Return the complete lines that have one of these keys, or an empty list if there is no journal."""
    try:
        texts = journal.read_text(encoding="ascii", errors="replace").split("\n")
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"{journal} cannot be read: {error.strerror}") from error
    # Most of a large journal is not asked for, so lines of this format are told apart without parsing them.
    start = f'{{"format": {FORMAT}, '
    wanted = tuple(f'{start}"{key}"' for key in keys)
    lines = []
    for text in texts:
        if text.startswith(start) and not text.startswith(wanted):
            continue
        try:
            line = json.loads(text)
        except ValueError:  # an interruption truncated this line
            continue
        check_format(journal, line.get("format") if isinstance(line, dict) else None, FORMAT)
        if not line.keys().isdisjoint(keys):
            lines.append(line)
    return lines


def since_created(sheet: Path, key: str) -> list[Any]:
    """Return the values under `key` that were recorded since the sheet was last started anew."""
    values: list[Any] = []
    for line in read_lines(journal_path(sheet), key, "created"):
        if "created" in line:
            values.clear()
        else:
            values.append(line[key])
    return values


def recorded_copies(sheet: Path) -> dict[str, str]:
    """Return the latest hash of each file whose captions the sheet holds, by its path from the sheet."""
    return {name: value for copies in since_created(sheet, "copies") for name, value in copies.items()}


def superseded_files(sheets: Iterable[Path]) -> set[Path]:
    """Return the files that these sheets were made from or exported to, and that have not changed since.

    Such a file has nothing that its sheet lacks, and lacks the sheet's later corrections, so it is not read.
    """
    files = set()
    for sheet in sheets:
        for name, recorded in recorded_copies(sheet).items():
            file = Path(os.path.normpath(sheet.parent / name))
            if file.is_file() and content_digest(file) == recorded:
                files.add(file)
    return files
