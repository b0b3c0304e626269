"""The classes that hold a dataset after it has been read, whatever its format."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from topicap.io.errors import some_of
from topicap.text.words import Language

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")


@dataclass(frozen=True, slots=True)
class Caption:
    text: str
    """The caption with its letter case and punctuation."""
    tokens: tuple[str, ...] = ()
    """The words that a model trains on. `add_tokens` fills them in unless the caption file gives them."""


@dataclass(frozen=True, slots=True)
class Image:
    id: int | str
    """The `image_id` in a results file: COCO's number, or else the name that the caption file gives."""
    file: str
    """The POSIX path from the dataset's root. For a missing file, this is where it was expected."""
    split: Split
    captions: tuple[Caption, ...]
    imgid: int | None = None
    """The image's number in Karpathy's JSON, which some feature files use as their key."""
    signature: str = ""
    """The picture's perceptual hashes (see pictures.py), or "" if the file was not or cannot be opened."""
    facts: str = ""
    """The values of `dataset.context_columns`, a line for each."""


@dataclass(frozen=True)
class Chosen:
    """Where the captions were found, and how they were read."""

    origin: Path
    image_column: str | None
    caption_columns: tuple[str, ...]
    encodings: tuple[str, ...]
    description: str = ""
    """The caption files in words, such as "captions.csv" or "text files beside the images"."""
    context_hints: tuple[str, ...] = ()
    """The columns that could serve as context, such as a product's name."""


@dataclass(frozen=True)
class Dataset:
    root: Path
    name: str
    """A name such as `coco` or `own`. It comes from the contents, so moving the folder does not change it."""
    split_name: str
    """The kind of split: karpathy, karpathy-subset, official, lists, seeded or partly-seeded."""
    images: tuple[Image, ...]
    """The images that are in a split and have a file, sorted by id."""
    missing: tuple[Image, ...]
    """The images that are in a split but have no file."""
    problems: tuple[str, ...]
    """One line for each kind of problem, except that image files are missing."""
    chosen: Chosen
    language: Language = field(default_factory=Language)
    dropped: tuple[Image, ...] = ()
    """The images removed from the user's split because they are copies of, or grouped with, held-out ones."""

    @property
    def all_problems(self) -> tuple[str, ...]:
        """Return the problems as `topicap inspect` prints them, starting with the missing files."""
        return (*problem("missing images", [image.file for image in self.missing]), *self.problems)


def problem(what: str, names: Sequence[object]) -> list[str]:
    """Return one line for the list of problems, with a count and a few names. Return none without names."""
    return [f"{what}: {len(names):,} ({some_of(sorted(map(str, names)), 3)})"] if names else []
