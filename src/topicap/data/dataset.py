"""What every form of dataset is read into."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")


@dataclass(frozen=True, slots=True)
class Caption:
    text: str
    """As written, uncut."""
    tokens: tuple[str, ...] = ()
    """Those that its file gives, if any, until `add_tokens` has made the rest."""


@dataclass(frozen=True, slots=True)
class Image:
    id: int | str
    """What a COCO results file calls `image_id`: COCO's number, otherwise the file's name."""
    file: str
    """A POSIX path from the dataset's root; for a missing file, where it was expected."""
    split: Split
    captions: tuple[Caption, ...]
    imgid: int | None = None
    """Karpathy's number for it, by which some files of features know it."""
    signature: str = ""
    """What its picture looks like (see pictures.py). It is empty if the file was not or cannot be opened."""


@dataclass(frozen=True)
class Chosen:
    """Where the captions were found, and how they were read."""

    origin: Path
    image_column: str | None
    caption_columns: tuple[str, ...]
    encodings: tuple[str, ...]


@dataclass(frozen=True)
class Dataset:
    root: Path
    name: str
    """Taken from the content, so that moving the folder changes nothing."""
    split_name: str
    """Whose split it is: karpathy, karpathy-subset, official, lists, seeded or partly-seeded."""
    images: tuple[Image, ...]
    """Those that are in a split and have a file, sorted by id."""
    missing: tuple[Image, ...]
    """Those that are in a split and have no file."""
    problems: tuple[str, ...]
    """One readable line for each kind of oddity."""
    chosen: Chosen
    dropped: tuple[Image, ...] = ()
    """Those left out of the user's split, because they are copies of held-out pictures or in their groups."""
