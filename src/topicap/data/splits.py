"""Applying a split that comes with the dataset, and recognising the published ones."""

import hashlib
from collections import Counter
from dataclasses import dataclass

from topicap.data.dataset import SPLITS, Split
from topicap.data.names import NameIndex, coco_id
from topicap.data.source import Entry, Partition, Source
from topicap.io.errors import InputError, some_of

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
