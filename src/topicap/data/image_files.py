"""Finding each image's file, whatever its folder is called."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from topicap.data.folders import walk
from topicap.data.names import NameIndex, closest, image_key, is_image
from topicap.data.source import Entry


class ImageFiles:
    """The files up to three folders below a dataset's root."""

    def __init__(self, root: Path) -> None:
        self._root = root
        files = [
            (folder.relative_to(root) / name).as_posix()
            for folder, names in walk(root, depth=3, skip="annotations")
            for name in sorted(names)
        ]
        self._index = NameIndex((file, file) for file in files)

    def find(self, entry: Entry) -> list[str]:
        """The files that fit the entry best, the shallowest first: usually one, or none."""
        name = entry.name
        is_absolute = bool(re.match(r"/|\w+:/", name))
        for path in dict.fromkeys((entry.path, name)):
            files = [pair for pair in self._index.fitting(path) if _may_be(name, pair[0])]
            if "/" in path and not is_absolute and not f"/{path}".startswith(f"/{self._root.name}/"):
                files = [pair for pair in files if "/" in pair[0]]  # a namesake in the root is another image
            if files:
                return [file for file, _ in closest(path, files)]
        if "/" in name and os.path.isfile(beyond := self._root / name):  # noqa: PTH113 (never raises)
            return [os.path.relpath(beyond, self._root)]
        namesakes = [file for file, _ in self._index.namesakes(name) if is_absolute and _may_be(name, file)]
        return namesakes if len(namesakes) == 1 else []


def _may_be(name: str, file: str) -> bool:
    """A name with a suffix means a file with that suffix, and one without means any image."""
    same_suffix = name.rpartition(".")[2].lower() == file.rpartition(".")[2].lower()
    return image_key(name) == image_key(file) and (same_suffix or (is_image(file) and not is_image(name)))


def expected_file(entry: Entry, usual_folder: str) -> str:
    folder = entry.folder or ("" if "/" in entry.name else usual_folder)
    return f"{folder}/{entry.name}" if folder else entry.name


def usual_folder(files: Iterable[str]) -> str:
    folders = Counter(file.rpartition("/")[0] for file in files)
    return max(sorted(folders), key=folders.__getitem__, default="")
