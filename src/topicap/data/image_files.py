"""Finding each image's file, whatever its folder is called."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from topicap.data.folders import walk
from topicap.data.names import image_key, is_image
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
        if not files and not is_image(entry.name):  # given without its suffix
            return [
                file
                for file in self._by_stem.get(image_key(entry.name), [])
                if f"/{file}".lower().rpartition(".")[0].endswith(f"/{entry.name}".lower())
            ]
        if len(files) == 1 and "/" not in entry.name:
            return files
        for ending in (f"/{entry.folder}/{entry.name}", f"/{entry.name}"):
            if exact := [file for file in files if f"/{file}".endswith(ending)]:
                return [entry.name] if entry.name in exact and not entry.folder else exact
        if "/" not in entry.name:
            return files
        # A name with folders never takes a namesake from another folder, but may lie beyond the listing.
        if os.path.isfile(path := self._root / entry.name):  # noqa: PTH113 (never raises)
            return [os.path.relpath(path, self._root)]
        return self._from_above(entry.name, files)

    def _from_above(self, path: str, namesakes: list[str]) -> list[str]:
        """A path may start above the root, or on the computer where the captions were written."""
        is_absolute = bool(re.match(r"/|\w+:/", path))

        def ends_in(tail: str) -> bool:
            return f"/{path}".lower().endswith(unicodedata.normalize("NFC", f"/{tail}".lower()))

        rooted = (file if is_absolute or "/" in file else f"{self._root.name}/{file}" for file in namesakes)
        fitting = [file for file, tail in zip(namesakes, rooted, strict=True) if ends_in(tail)]
        return fitting[-1:] or (namesakes if is_absolute and len(namesakes) == 1 else [])

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        stems: dict[str, list[str]] = defaultdict(list)
        for key in filter(is_image, self._files):
            stems[key.rpartition(".")[0]] += self._files[key]
        return stems


def expected_file(entry: Entry, usual_folder: str) -> str:
    folder = entry.folder or ("" if "/" in entry.name else usual_folder)
    return f"{folder}/{entry.name}" if folder else entry.name


def usual_folder(files: Iterable[str]) -> str:
    folders = Counter(file.rpartition("/")[0] for file in files)
    return max(sorted(folders), key=folders.__getitem__, default="")
