"""The contents of caption files, before they are matched with a split and with the image files."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from topicap.data.dataset import Caption, Split
from topicap.data.names import is_image, plain_name
from topicap.io.errors import InputError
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
SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(SPLIT_WORDS)})(?![a-z])")  # inside a lower-case file name
OWN = "own"  # the name of any dataset that is not in COCO's, Flickr's or Karpathy's format


@dataclass(slots=True)
class Entry:
    """One image, as its caption file describes it."""

    id: int | str
    name: str
    folder: str = ""
    """The folder in which the image is looked for first, relative to the dataset's root."""
    captions: list[Caption] = field(default_factory=list)
    imgid: int | None = None
    embedded: Path | None = None
    """The picture's address, if it is stored inside a Parquet file."""
    groups: tuple[str, ...] = ()
    """Images that have one of these labels in common must share a split."""
    facts: str = ""
    """The values of the context columns, as `facts_text` writes them."""
    is_under_review: bool = False
    """Whether a sheet that is being reviewed lists the image with a draft, or with no caption yet."""

    @property
    def awaits_review(self) -> bool:
        return self.is_under_review and not self.captions

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.name}" if self.folder else self.name


@dataclass(frozen=True)
class Partition:
    """The split of each image name, as a caption file or a set of split lists gives it."""

    origin: Path
    splits: dict[str, Split]

    def add(self, name: str, split: Split) -> None:
        earlier = self.splits.setdefault(name, split)
        if earlier != split:
            raise InputError(f"{self.origin}: {name} is in two splits, {earlier} and {split}")


@dataclass(frozen=True)
class Source:
    """The images and captions that were read from one file, or from several files that belong together."""

    origin: Path
    name: str
    entries: list[Entry]
    partition: Partition | None = None
    has_tokens: bool = False
    problems: Sequence[str] = ()
    image_column: str | None = None
    caption_columns: tuple[str, ...] = ()
    context_hints: tuple[str, ...] = ()
    """The columns that could serve as context, such as a product's name."""
    description: str = ""
    """Where the captions come from, if that is more than the one file `origin`."""
    files: tuple[Path, ...] = ()
    """The caption files that were combined, if there are several."""
    is_under_review: bool = False
    """Whether topicap has written to it. Such a sheet adds to the captions in the sidecars beside it."""

    @property
    def title(self) -> str:
        """Return the name by which messages refer to this source."""
        return self.description or self.origin.name


@dataclass(frozen=True)
class Reading:
    """The options for reading caption files, and a way to look up the images that are on disk."""

    image_column: str | None = None
    caption_columns: Sequence[str] = ()
    encoding: str | None = None
    has_image: Callable[[str], bool] = lambda name: False
    """Tells whether any folder holds an image with this file name."""
    for_scores: bool = False
    """Whether the file is read for scoring, where single words are valid captions and splits are ignored."""
    group_column: str | None = None
    find_files: Callable[[str], list[str]] = lambda name: []
    """Returns the image files that a name or a path matches."""
    encodings: dict[Path, str] = field(default_factory=dict)
    """The encoding of each file that has been read so far."""
    context_columns: Sequence[str] = ()
    keeps_drafts: bool = False
    """Whether a model's unreviewed drafts are read, as they are when they are the captions to be scored."""

    def text(self, path: Path) -> str:
        content, self.encodings[path] = decode_file(path, self.encoding)
        return content

    def json(self, path: Path) -> Any:
        return parse_json(self.text(path), path)

    def names_an_image(self, cell: Any) -> bool:
        """Return whether the cell ends in an image suffix, or is the name of an image without its suffix."""
        if not isinstance(cell, str) or not cell:
            return False
        name = plain_name(cell)
        return is_image(name) or self.has_image(name)


class NoCaptions(InputError):
    """A file is valid, but no captions were found in it. Another file in the folder may have them."""


@dataclass(frozen=True)
class Format:
    """A published format of caption files, which is recognised by the files' names."""

    example: str
    """A typical file name, for the message that says what was looked for."""
    pattern: re.Pattern[str]
    """Matches the whole name of each of the format's files, in lower case."""
    read: Callable[[list[Path], Reading], Iterable[Source]]
    """Reads all of one dataset's files in this format."""
    confirm: Callable[[Path], bool] = lambda path: True
    """Checks the start of a file, for file names that other tools use too."""

    def files(self, folder: Path, names: Iterable[str]) -> list[Path]:
        paths = (folder / name for name in names if self.pattern.fullmatch(name.lower()))
        return sorted(filter(self.confirm, paths))
