"""Hashing values, files and folders. A digest is the first 32 hexadecimal digits of a SHA-256 hash."""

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
from topicap.io.files import read_json_or_empty, write_text
from topicap.io.progress import progress_bar


def digest(value: Any) -> str:
    """Return the hash of a JSON-serialisable value. The order of a dictionary's keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def file_stats(path: Path) -> Iterator[tuple[str, int, int]]:
    """Yield the path, size and modification time of a file, or of every file below a folder.

    Hidden files and unreadable folders are skipped. Symbolic links are followed, to each folder only once.
    """
    if not path.is_dir():
        yield str(path), path.stat().st_size, path.stat().st_mtime_ns
        return
    for folder, names in folders.walk(path):
        for name in names:
            file = os.path.join(folder, name)  # noqa: PTH118 (pathlib is slow for COCO's 123,000 files)
            status = os.stat(file)  # noqa: PTH116
            yield file, status.st_size, status.st_mtime_ns


def content_digest(content: Path | bytes) -> str:
    """Return the hash of a file's content, or of the given bytes."""
    with BytesIO(content) if isinstance(content, bytes) else content.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()[:32]


def file_digests(root: Path, files: Sequence[str], memory: Path) -> list[str]:
    """Return the hash of each file, given its path relative to `root`.

    The hashes are cached in the folder `memory`. A file is read again only if its size or modification time
    has changed.
    """
    cache_file = memory / f"files-{digest(str(root.resolve()))}.json"
    cached = read_json_or_empty(cache_file)

    def entry(file: str) -> list[Any]:
        """Return the file's size, modification time and hash."""
        try:
            status = (root / file).stat()
            stamp = [status.st_size, status.st_mtime_ns]
            if cached.get(file, [])[:2] == stamp:
                return cached[file]
            return [*stamp, content_digest(root / file)]
        except OSError as error:
            raise InputError(f"{root / file} cannot be read: {error.strerror}") from error

    entries = {}
    with ThreadPoolExecutor(8) as pool, progress_bar("digesting", len(files), "file", quiet_for=5) as bar:
        for file, found in zip(files, pool.map(entry, files), strict=True):
            entries[file] = found
            bar.update()
    if any(cached.get(file) != found for file, found in entries.items()):
        write_text(cache_file, json.dumps(cached | entries))
    return [entries[file][2] for file in files]


def path_digest(path: Path, memory: Path) -> str:
    """Return the hash of a file or of a whole folder. Moving or renaming `path` itself does not change it."""
    if path.is_file():
        return file_digests(path.parent, [path.name], memory)[0]
    files = sorted(Path(file).relative_to(path).as_posix() for file, _, _ in file_stats(path))
    return digest([files, file_digests(path, files, memory)])
