"""Splits that come with a dataset: reading split lists, applying them, and recognising published ones."""

import hashlib
import re
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from topicap.data.dataset import SPLITS, Split
from topicap.data.formats.sidecars import pairs
from topicap.data.names import NameIndex, coco_id, posix
from topicap.data.source import SPLIT_WORDS, Entry, Partition, Source
from topicap.io.errors import InputError, some_of
from topicap.io.folders import walk
from topicap.io.text import read_text

_PUBLISHED_SIZES = {
    "coco": (113_287, 5_000, 5_000),
    "flickr8k": (6_000, 1_000, 1_000),
    "flickr30k": (29_000, 1_014, 1_000),
}
# Tells Karpathy's split of COCO from a shuffle of the same sizes; see `_held_out_digest`.
_KARPATHY_COCO = "e38b48fbc4759c14"


@dataclass(frozen=True)
class Assignment:
    name: str
    splits: dict[int | str, Split]
    """The split of each image id."""
    unknown: list[str]
    """Names in a split that the annotations lack."""
    is_published: bool = False
    """Whether it is one of the published splits of COCO or Flickr, which are never changed."""


def given(source: Source, partitions: list[Partition]) -> Assignment:
    """Return the split from the partition that names this source's images. If several do, they must agree."""
    index = NameIndex((entry.path, entry) for entry in source.entries)
    applied = [(partition, _apply(partition, index, source)) for partition in partitions]
    fitting = [(partition, assignment) for partition, assignment in applied if assignment.splits]
    if not fitting:
        partition, assignment = applied[0]
        raise InputError(
            f"{partition.origin} names none of the images in {source.origin}: it has "
            f"{some_of(assignment.unknown, 2) or 'no names'}, and they are like {source.entries[0].name}"
        )
    first, chosen = fitting[0]
    for other, assignment in fitting[1:]:
        if assignment.splits != chosen.splits:
            raise InputError(
                f"{first.origin} and {other.origin} split the images differently. "
                "Remove one, or choose with dataset.splits (--splits)."
            )
    return chosen


def _apply(partition: Partition, index: NameIndex[Entry], source: Source) -> Assignment:
    by_id = {str(entry.id): [entry] for entry in source.entries}
    splits: dict[int | str, Split] = {}
    unknown = []
    for name, split in partition.splits.items():
        match index.find(name) or by_id.get(name, []):
            case []:
                unknown.append(name)
            case [entry]:
                earlier = splits.setdefault(entry.id, split)
                if earlier != split:
                    raise InputError(f"{partition.origin}: {name} is in two splits, {earlier} and {split}")
            case entries:
                paths = [entry.path for entry in entries]
                raise InputError(f"{partition.origin}: {name} could be any of {some_of(paths)}")
    # Published lists are also used with captions in a plain sheet, which does not say what dataset it is.
    origin = partition.origin.name.lower().replace("_", "")
    datasets = {source.name, *(dataset for dataset in _PUBLISHED_SIZES if dataset in origin)}
    is_published = any(_name(partition, dataset) != "lists" for dataset in datasets)
    return Assignment(_name(partition, source.name), splits, unknown, is_published)


def _name(partition: Partition, dataset: str) -> str:
    """Return "karpathy" or "official" if this is the dataset's published split, and "lists" otherwise."""
    sizes = Counter(partition.splits.values())
    if tuple(sizes[split] for split in SPLITS) != _PUBLISHED_SIZES.get(dataset):
        return "lists"
    if dataset == "coco" and _held_out_digest(partition) != _KARPATHY_COCO:
        return "lists"
    return "official" if dataset == "flickr8k" and partition.origin.suffix == ".txt" else "karpathy"


def _held_out_digest(partition: Partition) -> str:
    held_out = (
        f"{coco_id(name) or name} {split}" for name, split in partition.splits.items() if split != "train"
    )
    return hashlib.sha256("\n".join(sorted(held_out)).encode(errors="replace")).hexdigest()[:16]


# This matches train.txt, coco_restval.txt and Flickr_8k.devImages.txt. Its groups are a prefix, the split's
# word and a suffix.
_LIST_NAME = re.compile(rf"(|.*[._-])({'|'.join(SPLIT_WORDS)})(_?images)?\.txt", re.IGNORECASE)


def has_split_lists(top: Path) -> bool:
    """Return whether `top`, or a folder directly inside it, has a file that is named like a split list."""
    return any(
        name[-4:].lower() == ".txt" and _LIST_NAME.fullmatch(name)
        for _, names in walk(top, depth=1)
        for name in names
    )


def read_split_lists(top: Path, skip: Container[Path] = ()) -> list[Partition]:
    """Return a partition for each set of lists in `top` or in a folder directly inside it.

    Lists form a set if their names differ only in the split, as `coco_train.txt` and `coco_test.txt` do.
    The files and folders in `skip` are ignored.
    """
    partitions: dict[Path, Partition] = {}
    for folder, names in walk(top, depth=1):
        if folder in skip:
            continue
        captions = {text for _, text in pairs(names)}  # `test.txt` beside `test.jpg` is a caption.
        text_files = sorted(name for name in names if name[-4:].lower() == ".txt" and name not in captions)
        for file in text_files:
            match = _LIST_NAME.fullmatch(file)
            if not match or folder / file in skip:
                continue
            prefix, word, suffix = match.groups(default="")
            origin = folder / f"{prefix}*{suffix}.txt"
            partition = partitions.setdefault(origin, Partition(origin, {}))
            for line in read_text(folder / file).split("\n"):
                name = posix(line.strip().strip('"'))
                if name and not name.startswith("#"):
                    partition.add(name, SPLIT_WORDS[word.lower()])
    return list(partitions.values())
