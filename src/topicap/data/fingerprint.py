"""Hashes of a dataset's contents. Each split's images and captions are hashed separately."""

import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from topicap.data.captions import PUBLISHED
from topicap.data.dataset import SPLITS, Dataset, Split
from topicap.data.pictures import file_keys
from topicap.data.read import read_dataset
from topicap.data.settings import DatasetSettings
from topicap.data.stored import with_missing
from topicap.data.subset import limit_dataset
from topicap.io.digests import digest, file_stats
from topicap.io.errors import InputError
from topicap.io.files import read_json_or_empty, write_json

log = logging.getLogger(__name__)
READER_VERSION = 13  # raise it when the readers would read the same files differently


@dataclass(frozen=True)
class Fingerprint:
    name: str
    split_name: str
    pictures: str  # the hash of the image files' contents, whatever their names
    files: str  # the hash of their paths and contents
    images: dict[Split, str]  # the hash of each split's captioned images, by id and content
    captions: dict[Split, str]
    ids: dict[Split, str]  # the same by id alone
    counts: dict[str, int]  # the number of captioned images in each split
    missing: list[str]  # the files that the annotations name and the folder lacks
    dropped: int = 0  # how many images were left out of the user's split, to keep held-out pictures unseen
    is_limited: bool = False  # whether `dataset.limit` has left images out
    # The lengths of the longest training caption. They are 0 for the papers' datasets and generated scenes.
    longest_words: int = 0
    longest_bytes: int = 0
    facts: dict[Split, str] | None = None  # the hash of each split's facts, if there are context columns

    @classmethod
    def standing_for(cls, name: str, key: str, counts: dict[str, int]) -> "Fingerprint":
        """Return a placeholder for data that does not exist yet, with `key` in place of every hash."""
        by_split = dict.fromkeys(SPLITS, key)
        return cls(name, "lists", key, key, by_split, by_split, by_split, counts, [])


def read_with_keys(path: Path, settings: DatasetSettings, memory: Path) -> tuple[Dataset, list[str]]:
    """Return the dataset, and for each image the digest of its bytes, which is its key in a feature store.

    A dropped image stays in the dataset with no captions. Nothing trains on it then, and the folder's feature
    stores stay the same whatever the split.
    """
    dataset = read_dataset(path, **settings.reading, memory=memory)
    uncaptioned = (replace(image, captions=()) for image in dataset.dropped)
    dataset = replace(dataset, images=(*dataset.images, *uncaptioned))
    return dataset, file_keys(dataset.root, [image.file for image in dataset.images], memory)


def fingerprint_of(dataset: Dataset, keys: list[str]) -> Fingerprint:
    everything = with_missing(dataset, keys)
    images, captions, ids, facts = {}, {}, {}, {}
    counts: dict[str, int] = {}
    for split in SPLITS:
        members = [(image, key) for image, key in everything if image.split == split and image.captions]
        if not members:
            raise InputError(
                f"{dataset.root} has no captioned image in its {split} split. "
                "`topicap inspect` shows what is read."
                + "".join(f"\n  {problem}" for problem in dataset.all_problems)
            )
        images[split] = digest([(image.id, key) for image, key in members])
        captions[split] = digest([[(c.text, c.tokens) for c in image.captions] for image, _ in members])
        facts[split] = digest([image.facts for image, _ in members])
        ids[split], counts[split] = digest([(image.id, image.imgid) for image, _ in members]), len(members)
    is_own = dataset.name not in (*PUBLISHED, "synthetic")
    measured = [c for image, _ in everything if is_own and image.split == "train" for c in image.captions]
    return Fingerprint(
        name=dataset.name,
        split_name=dataset.split_name,
        pictures=digest(sorted(set(keys))),
        files=digest([(image.file, key) for image, key in everything]),
        images=images,
        captions=captions,
        ids=ids,
        counts=counts,
        missing=[image.file for image in dataset.missing],
        dropped=len(dataset.dropped),
        facts=facts if any(image.facts for image, _ in everything) else None,
        longest_words=max((max(len(c.tokens), len(c.text.split())) for c in measured), default=0),
        longest_bytes=max((len(c.text.encode(errors="replace")) for c in measured), default=0),
    )


def _stamps(source: Path) -> str:
    return "\n".join(sorted(f"{file} {size} {time}" for file, size, time in file_stats(source)))


def fingerprint(path: Path, root: Path, settings: DatasetSettings, memory: Path) -> Fingerprint:
    """Return the dataset's fingerprint, which is cached until a file's size or modification time changes."""
    named = (path, root, settings.splits, *(settings.keep_in_training or ()))
    sources = [source.resolve() for source in named if source and source.exists()]
    how = settings.model_dump(mode="json", include={*settings.reading, "limit"})
    remembered = memory / f"dataset-{digest([str(sources[0]), how, READER_VERSION])}.json"
    signature = digest([_stamps(source) for source in dict.fromkeys(sources[1:])])
    known = read_json_or_empty(remembered)
    if known.get("signature") == signature:
        found = Fingerprint(**known["fingerprint"])
    else:
        log.info(f"Reading {root} and hashing its new or changed files.")
        dataset, keys = read_with_keys(path, settings, memory)
        found = fingerprint_of(dataset, keys)
        if settings.limit:  # An image that the limit leaves out does not count as missing.
            found = replace(found, missing=[image.file for image in limit_dataset(dataset, settings).missing])
        write_json(remembered, {"signature": signature, "fingerprint": asdict(found)})
    return found


def limit_fingerprint(whole: Fingerprint, settings: DatasetSettings) -> Fingerprint:
    """Return the fingerprint of the limited dataset, given that of the whole one.

    It is derived without reading anything, so a trial can be planned before COCO has been downloaded.
    """
    limits = settings.limit.model_dump(exclude_none=True) if settings.limit else {}
    limits = {split: limit for split, limit in limits.items() if limit < whole.counts.get(split, 0)}
    if not limits:
        return whole

    def limited(digests: dict[Split, str]) -> dict[Split, str]:
        # The draw depends on the split's ids, so they are part of every digest.
        return {
            split: digest([own, whole.ids[split], limits[split], settings.seed]) if split in limits else own
            for split, own in digests.items()
        }

    ids = limited(whole.ids)
    return replace(
        whole,
        pictures=digest([whole.pictures, whole.files, ids]),
        files=digest([whole.files, ids]),
        images=limited(whole.images),
        captions=limited(whole.captions),
        ids=ids,
        counts=whole.counts | limits,
        is_limited=True,
    )
