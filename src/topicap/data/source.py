"""What annotation files say, before it is matched with a split and with the files on disk."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from topicap.data.dataset import Caption, Split
from topicap.data.names import is_image, plain_name
from topicap.io.errors import InputError, some_of
from topicap.io.text import decode_file, parse_json

SPLIT_WORDS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "restval": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
    "testing": "test",
}
OWN = "own"  # the name of a dataset in a form that says nothing of where it comes from


@dataclass(slots=True)
class Entry:
    """One image, as its annotations describe it."""

    id: int | str
    name: str
    folder: str = ""
    """Where the form usually keeps the file, from the dataset's root."""
    captions: list[Caption] = field(default_factory=list)
    imgid: int | None = None
    embedded: Path | None = None
    """The picture's address, where it lies inside a Parquet file."""
    groups: tuple[str, ...] = ()
    """Images that have one of these labels in common must share a split."""

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.name}" if self.folder else self.name


@dataclass(frozen=True)
class Partition:
    """Image names and their splits, as a file or a set of lists gives them."""

    origin: Path
    splits: dict[str, Split]

    def add(self, name: str, split: Split) -> None:
        if (earlier := self.splits.setdefault(name, split)) != split:
            raise InputError(f"{self.origin}: {name} is in two splits, {earlier} and {split}")


@dataclass(frozen=True)
class Source:
    origin: Path
    name: str
    entries: list[Entry]
    partition: Partition | None = None
    has_tokens: bool = False
    problems: Sequence[str] = ()
    image_column: str | None = None
    caption_columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reading:
    """What the user has said of the caption files, and what is known of the images beside them."""

    image_column: str | None = None
    caption_columns: Sequence[str] = ()
    encoding: str | None = None
    has_image: Callable[[str], bool] = lambda name: False
    for_scores: bool = False
    """A score is asked for whatever the captions look like."""
    group_column: str | None = None
    encodings: dict[Path, str] = field(default_factory=dict)
    """Of each file that was read."""

    def text(self, path: Path) -> str:
        content, self.encodings[path] = decode_file(path, self.encoding)
        return content

    def json(self, path: Path) -> Any:
        return parse_json(self.text(path), path)

    def names_an_image(self, cell: Any) -> bool:
        return isinstance(cell, str) and (is_image(name := plain_name(cell)) or self.has_image(name))


class NoCaptions(InputError):
    """A file is whole, but is not known to hold captions. Another one beside it may."""


@dataclass(frozen=True)
class Form:
    """One way of storing captions."""

    example: str
    """A typical file, for the message that says what was looked for."""
    pattern: re.Pattern[str]
    """Matches the whole name of each of its files, in lower case."""
    read: Callable[[list[Path], Reading], Iterable[Source]]
    """Reads all such files of one dataset folder."""
    confirm: Callable[[Path], bool] = lambda path: True
    """A quick look inside a file, for names that other tools use too."""

    def files(self, folder: Path, names: Iterable[str]) -> list[Path]:
        paths = (folder / name for name in names if self.pattern.fullmatch(name.lower()))
        return sorted(filter(self.confirm, paths))


def problem(what: str, names: Sequence[object]) -> list[str]:
    """The line that reports one kind of oddity, or no line when there is no case of it."""
    return [f"{what}: {len(names):,} ({some_of(sorted(map(str, names)), 3)})"] if names else []
