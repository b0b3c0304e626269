"""Listing the files below a folder."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

Listing = tuple[list[str], list[str]]  # the names of a folder's files, and of its subfolders
MIN_CACHED_FILES = 10_000
_cached_listings: dict[tuple[str, int], Listing] = {}


def walk(top: Path, depth: int = sys.maxsize, skip: str = "") -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder down to `depth` levels below `top` with the names of its files, shallowest first.

    Symbolic links are followed, and a folder that can be reached by two paths is listed once. Hidden entries,
    `__MACOSX`, folders called `skip` and folders that cannot be listed are skipped.
    """
    level, seen = [top], set()
    for _ in range(depth + 1):
        next_level = []
        for folder in level:
            real_path = os.path.realpath(folder)
            if real_path in seen:
                continue
            seen.add(real_path)
            files, folders = _cached_listing(folder, real_path)
            yield folder, files
            next_level += [folder / name for name in sorted(folders) if name not in ("__MACOSX", skip)]
        if not next_level:
            return
        level = next_level


def _cached_listing(folder: Path, real_path: str) -> Listing:
    """Return the folder's listing. A very large folder is listed again only after it has been modified."""
    try:
        key = (real_path, folder.stat().st_mtime_ns)
    except OSError:
        return [], []
    listing = _cached_listings.get(key) or _list(folder)
    if len(listing[0]) >= MIN_CACHED_FILES:
        _cached_listings[key] = listing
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
        except OSError:  # a link that points to itself, or into a forbidden folder
            continue
    return files, folders
