"""Finding each image's file, whatever its folder is called."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from topicap.data.folders import walk
from topicap.data.names import image_key
from topicap.data.source import Entry


class ImageFiles:
    """The files up to three folders below a dataset's root."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._files: dict[str, list[str]] = defaultdict(list)
        for folder, names in walk(root, depth=3, skip="annotations"):
            prefix = "" if folder == root else f"{folder.relative_to(root).as_posix()}/"
            for name in sorted(names):
                self._files[image_key(name)].append(prefix + name)

    def find(self, entry: Entry) -> list[str]:
        """The files that fit the entry best, the shallowest first: usually one, or none."""
        files = self._files.get(image_key(entry.name), [])
        if len(files) == 1 and "/" not in entry.name:
            return files
        for ending in (f"/{entry.folder}/{entry.name}", f"/{entry.name}"):
            if exact := [file for file in files if f"/{file}".endswith(ending)]:
                return exact
        if "/" not in entry.name:
            return files
        # A name with folders never takes a namesake from another folder, but may lie beyond the listing.
        path = self._root / entry.name
        return [os.path.relpath(path, self._root)] if os.path.isfile(path) else []  # noqa: PTH113 (never raises)


def expected_file(entry: Entry, usual_folder: str) -> str:
    folder = entry.folder or ("" if "/" in entry.name else usual_folder)
    return f"{folder}/{entry.name}" if folder else entry.name


def usual_folder(files: Iterable[str]) -> str:
    folders = Counter(file.rpartition("/")[0] for file in files)
    return max(sorted(folders), key=folders.__getitem__, default="")
