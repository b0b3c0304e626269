"""What annotation files say, before it is matched with a split and with the files on disk."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from topicap.data.dataset import Caption, Split
from topicap.io.errors import InputError, some_of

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


@dataclass(frozen=True)
class Form:
    """One way of storing captions."""

    example: str
    """A typical file, for the message that says what was looked for."""
    pattern: re.Pattern[str]
    """Matches the whole name of each of its files, in lower case."""
    read: Callable[[list[Path]], Iterable[Source]]
    """Reads all such files of one dataset folder."""
    confirm: Callable[[Path], bool] = lambda path: True
    """A quick look inside a file, for names that other tools use too."""

    def files(self, folder: Path, names: Iterable[str]) -> list[Path]:
        paths = (folder / name for name in names if self.pattern.fullmatch(name.lower()))
        return sorted(filter(self.confirm, paths))


def problem(what: str, names: Sequence[object]) -> list[str]:
    """The line that reports one kind of oddity, or no line when there is no case of it."""
    return [f"{what}: {len(names):,} ({some_of(sorted(map(str, names)), 3)})"] if names else []
