"""Listing a dataset's folders, once each and without a call per file."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

Listing = tuple[list[str], list[str]]  # a folder's files and folders
LARGE = 10_000
_large: dict[tuple[str, int], Listing] = {}


def walk(top: Path, depth: int = sys.maxsize, skip: str = "") -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder down to `depth` below `top` with its files' names, the shallowest first.

    Links are followed, and a folder with two names is listed under the first. Hidden entries, macOS's
    archive litter, folders called `skip` and folders that cannot be listed are passed over.
    """
    level, seen = [top], set()
    for _ in range(depth + 1):
        below = []
        for folder in level:
            if (real := os.path.realpath(folder)) not in seen:
                seen.add(real)
                files, folders = _remembered(folder)
                yield folder, files
                below += [folder / name for name in sorted(folders) if name not in ("__MACOSX", skip)]
        if not (level := below):
            return


def _remembered(folder: Path) -> Listing:
    """A folder of COCO's size is listed again only if its time has changed."""
    try:
        stamp = (os.path.realpath(folder), folder.stat().st_mtime_ns)
    except OSError:
        return [], []
    listing = _large.get(stamp) or _list(folder)
    if len(listing[0]) >= LARGE:
        _large[stamp] = listing
    return listing


def _list(folder: Path) -> Listing:
    try:
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if not entry.name.startswith(".")]
    except OSError:
        return [], []
    files, folders = [], []
    for entry in entries:
        try:
            if entry.is_file():
                files.append(entry.name)
            elif entry.is_dir():
                folders.append(entry.name)
        except OSError:  # a link to itself, or to somewhere forbidden
            continue
    return files, folders
