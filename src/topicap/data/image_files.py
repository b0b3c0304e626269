"""Finding each image's file, whatever its folder is called."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from topicap.data.folders import walk
from topicap.data.names import NameIndex, closest, image_key, is_image, plain_name
from topicap.data.source import Entry

_FEW = 8  # a name that more files bear than this says nothing by itself


class ImageFiles:
    """The files down to `depth` below a dataset's root."""

    def __init__(self, root: Path, depth: int) -> None:
        self.root = root
        self.paths: list[str] = []
        for folder, names in walk(root, depth, skip="annotations"):
            prefix = "" if folder == root else f"{folder.relative_to(root).as_posix()}/"
            self.paths += [prefix + name for name in sorted(names)]
        self._exact = set(self.paths)

    @cached_property
    def _index(self) -> NameIndex[str]:
        return NameIndex((file, file) for file in self.paths)

    def has_image(self, name: str) -> bool:
        return any(is_image(file) for file, _ in self._index.namesakes(name)[:_FEW])

    def find(self, entries: Sequence[Entry]) -> tuple[list[list[str]], list[str]]:
        """For each entry the files that fit best, the shallowest first, and those found by a likely name.

        A likely file is not taken if two entries could mean it, or if it lies in a folder that other entries
        spell out: `june/3.jpg` is not `may/3.jpg` where the captions know of `may`.
        """
        found = [self._certain(entry) for entry in entries]
        likely = {
            at: file for at, e in enumerate(entries) if not found[at] and (file := self._likely(e.name))
        }
        claims = Counter([*likely.values(), *(files[0] for files in found if files)])
        spelt = {
            _folder(files[0]) for e, files in zip(entries, found, strict=True) if files and "/" in e.name
        }
        taken = []
        for at, file in likely.items():
            name = entries[at].name
            if claims[file] == 1 and (_is_url(name) or _folder(file) not in spelt):
                found[at] = [file]
                taken += [f"{name} as {file}"] * (name.isdigit() or ("/" in file and not _is_url(name)))
        return found, taken

    def _certain(self, entry: Entry) -> list[str]:
        if entry.embedded:
            return [Path(os.path.relpath(entry.embedded, self.root)).as_posix()]
        if entry.path in self._exact:
            return [entry.path]
        for path in dict.fromkeys((entry.path, entry.name, plain_name(entry.name))):
            fitting = [pair for pair in self._index.fitting(path) if _may_be(path, pair[0])]
            if fitting and fitting[0][0].count("/") >= path.count("/"):
                return [file for file, _ in closest(path, fitting)]
            if path == entry.path != entry.name or "/" not in path:
                continue
            if os.path.isfile(beyond := self.root / path):  # noqa: PTH113 (never raises)
                return [os.path.relpath(beyond, self.root)]
            # The path starts above the root, or on the computer where the captions were written.
            if fitting and ("/" in fitting[0][0] or path.split("/")[-2].lower() == self.root.name.lower()):
                return [file for file, _ in closest(path, fitting)]
        return []

    def _likely(self, name: str) -> str | None:
        """The one file of this name, for a path from elsewhere or a number that has lost its zeros."""
        name = plain_name(name)
        if len(namesakes := self._index.namesakes(name)) > _FEW:
            return None
        if name.isdigit():
            files = [file for file, _ in namesakes if is_image(file)]
        else:
            files = [file for file, _ in namesakes if re.match(r"/|\w+:/", name) and _may_be(name, file)]
        return files[0] if len(files) == 1 else None


def _may_be(name: str, file: str) -> bool:
    """A name with a suffix means a file with that suffix, and one without means any image."""
    same_suffix = name.rpartition(".")[2].lower() == file.rpartition(".")[2].lower()
    return image_key(name) == image_key(file) and (same_suffix or (is_image(file) and not is_image(name)))


def _is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def _folder(file: str) -> str:
    return file.rpartition("/")[0]


def expected_file(entry: Entry, usual_folder: str) -> str:
    folder = entry.folder or ("" if "/" in entry.name else usual_folder)
    return f"{folder}/{entry.name}" if folder else entry.name


def usual_folder(files: Iterable[str]) -> str:
    folders = Counter(map(_folder, files))
    return max(sorted(folders), key=folders.__getitem__, default="")
