"""Knowing values and files by their content."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path
from typing import Any

from topicap.io import folders
from topicap.io.errors import InputError
from topicap.io.files import write_text
from topicap.io.progress import progress_bar


def digest(value: Any) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def walk(path: Path) -> Iterator[tuple[str, int, int]]:
    """The path, size and time of a file, or of every file below a folder. Hidden files are passed over."""
    if not path.is_dir():
        yield str(path), path.stat().st_size, path.stat().st_mtime_ns
        return
    for folder, names in folders.walk(path):
        for name in names:
            file = os.path.join(folder, name)  # noqa: PTH118 (pathlib is slow for COCO's 123,000 files)
            status = os.stat(file)  # noqa: PTH116
            yield file, status.st_size, status.st_mtime_ns


def recall(path: Path) -> dict[str, Any]:
    """A remembered JSON object. What is lost or damaged is only worked out again."""
    try:
        return dict(json.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError):
        return {}


def content_digest(content: Path | bytes) -> str:
    with BytesIO(content) if isinstance(content, bytes) else content.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()[:32]


def file_digests(root: Path, files: Sequence[str], memory: Path) -> list[str]:
    """The digests of files below `root`. Each is read once, then remembered by its size and time."""
    remembered = memory / f"files-{digest(str(root.resolve()))}.json"
    known = recall(remembered)

    def entry(file: str) -> list[Any]:
        try:
            status = (root / file).stat()
            stamp = [status.st_size, status.st_mtime_ns]
            if known.get(file, [])[:2] == stamp:
                return known[file]
            return [*stamp, content_digest(root / file)]
        except OSError as error:
            raise InputError(f"{root / file} cannot be read: {error.strerror}") from error

    entries = {}
    with ThreadPoolExecutor(8) as pool, progress_bar("digesting", len(files), "file", quiet_for=5) as bar:
        for file, found in zip(files, pool.map(entry, files), strict=True):
            entries[file] = found
            bar.update()
    if any(known.get(file) != found for file, found in entries.items()):
        write_text(remembered, json.dumps(known | entries))
    return [entries[file][2] for file in files]


def path_digest(path: Path, memory: Path) -> str:
    """Of one file, or of all the files below a folder, wherever they lie and whatever the top is called."""
    if path.is_file():
        return file_digests(path.parent, [path.name], memory)[0]
    files = sorted(Path(file).relative_to(path).as_posix() for file, _, _ in walk(path))
    return digest([files, file_digests(path, files, memory)])
