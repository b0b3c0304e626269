"""Matching the image names in caption files to the files on disk."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from topicap.data.names import UNSUPPORTED, NameIndex, closest, image_key, is_image, is_url, plain_name
from topicap.data.pictures import connected, file_keys, file_signatures, find_copies
from topicap.data.source import Entry
from topicap.io.errors import InputError, some_of
from topicap.io.folders import walk

MAX_NAMESAKES = 8  # a file name that is used in more folders than this does not identify an image


class ImageFiles:
    """The files down to `depth` levels below a dataset's root, as paths relative to it."""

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
        """Return whether any folder holds an image with this file name, whatever its suffix."""
        return any(is_image(file) for file, _ in self._index.namesakes(name)[:MAX_NAMESAKES])

    def is_inside(self, folder: str, name: str) -> bool:
        """Return whether the name, taken as a path from this folder, is an image's."""
        return any(file.startswith(f"{folder}/") for file, _ in self._index.fitting(f"{folder}/{name}"))

    def matches(self, entry: Entry) -> list[str]:
        """Return the files that one entry may refer to."""
        return self._by_path(entry) or self._by_file_name(entry.name)

    def matches_name(self, name: str) -> list[str]:
        return self.matches(Entry(name, name))

    def find(self, entries: Sequence[Entry]) -> tuple[list[list[str]], list[str]]:
        """Return each entry's files, shallowest first, and notes on those that matched only by file name.

        A match by file name alone is refused if two entries could mean that file, or if other entries name
        its folder: `june/3.jpg` is not taken to be `may/3.jpg` if the captions also have `may/1.jpg`.
        """
        found = [self._by_path(entry) for entry in entries]
        loose = {index: self._by_file_name(e.name) for index, e in enumerate(entries) if not found[index]}
        claims = Counter(files[0] for files in (*found, *loose.values()) if files)
        pairs = zip(entries, found, strict=True)
        named_folders = {_folder(files[0]) for entry, files in pairs if files and "/" in entry.name}
        notes = []
        for index, files in loose.items():
            name = entries[index].name
            if files and claims[files[0]] == 1 and (is_url(name) or _folder(files[0]) not in named_folders):
                found[index] = files
                if name.isdigit() or ("/" in files[0] and not is_url(name)):
                    notes.append(f"{name} as {files[0]}")
        return found, notes

    def _by_path(self, entry: Entry) -> list[str]:
        """Return the files whose path agrees with the entry's, in as many folders as both have."""
        if entry.embedded:
            return [Path(os.path.relpath(entry.embedded, self.root)).as_posix()]
        if entry.path in self._exact:
            return [entry.path]
        if entry.name.startswith("../") and os.path.isfile(self.root / entry.path):  # noqa: PTH113
            return [os.path.normpath(entry.path)]
        for path in dict.fromkeys((entry.path, entry.name, plain_name(entry.name))):
            fitting = [pair for pair in self._index.fitting(path) if _suffix_agrees(path, pair[0])]
            if fitting and fitting[0][0].count("/") >= path.count("/"):
                return [file for file, _ in closest(path, fitting)]
            if path == entry.path != entry.name or "/" not in path:
                continue
            if os.path.isfile(self.root / path):  # noqa: PTH113 (pathlib's raises for a very long name)
                return [os.path.relpath(self.root / path, self.root)]
            # The path starts above the root, or on the computer where the captions were written.
            if fitting and ("/" in fitting[0][0] or path.split("/")[-2].lower() == self.root.name.lower()):
                return [file for file, _ in closest(path, fitting)]
        return []

    def _by_file_name(self, name: str) -> list[str]:
        """Return the only file of this name, if the name is an absolute path, a URL or a number."""
        name = plain_name(name)
        namesakes = self._index.namesakes(name)
        if len(namesakes) > MAX_NAMESAKES:
            return []
        if name.isdigit():
            files = [file for file, _ in namesakes if is_image(file)]
        else:
            files = [
                file for file, _ in namesakes if re.match(r"/|\w+:/", name) and _suffix_agrees(name, file)
            ]
        return files if len(files) == 1 else []

    def check_unambiguous(
        self, origin: Path, found: Sequence[tuple[Entry, list[str]]], memory: Path | None
    ) -> None:
        """Raise an error if a name fits two different pictures. Copies of one picture are accepted."""
        ambiguous = [(entry, files) for entry, files in found if len(files) > 1]
        for batch in (ambiguous[:10], ambiguous[10:]):  # most mistakes show in the first few, which is quick
            paths = list(dict.fromkeys(file for _, files in batch for file in files))
            if not paths:
                return
            keys = dict(zip(paths, file_keys(self.root, paths, memory), strict=True))
            unequal = [(entry, files) for entry, files in batch if len({keys[file] for file in files}) > 1]
            paths = list(dict.fromkeys(file for _, files in unequal for file in files))
            signatures = dict(zip(paths, file_signatures(self.root, paths, memory), strict=True))
            for entry, files in unequal:
                if len(connected(len(files), find_copies([signatures[file] for file in files]))) > 1:
                    raise InputError(
                        f"{origin}: the name {entry.name} fits different pictures: {some_of(files)}. "
                        f"Write each image's path, such as {files[0]}, "
                        f"or move the other pictures out of {self.root}."
                    )

    def unused(self, found: Iterable[list[str]]) -> list[str]:
        """Return the images that are not in `found`. A camera's raw file does not count beside its JPEG."""
        used = {file for files in found for file in files}
        stems = {file.rpartition(".")[0] for file in self.paths if is_image(file)}
        return [
            file
            for file in self.paths
            if file not in used
            and (
                is_image(file)
                or (file.lower().endswith(UNSUPPORTED) and file.rpartition(".")[0] not in stems)
            )
        ]


def _suffix_agrees(name: str, file: str) -> bool:
    """Return whether the file has the name's stem and suffix. A name without a suffix fits any image."""
    same_suffix = name.rpartition(".")[2].lower() == file.rpartition(".")[2].lower()
    return image_key(name) == image_key(file) and (same_suffix or (is_image(file) and not is_image(name)))


def _folder(file: str) -> str:
    return file.rpartition("/")[0]


def expected_file(entry: Entry, usual_folder: str) -> str:
    """Return the path at which a missing image was expected."""
    folder = entry.folder or ("" if "/" in entry.name else usual_folder)
    return f"{folder}/{entry.name}" if folder else entry.name


def usual_folder(files: Iterable[str]) -> str:
    """Return the folder that holds the most of these files."""
    folders = Counter(map(_folder, files))
    return max(sorted(folders), key=folders.__getitem__, default="")
