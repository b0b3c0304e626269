"""Joining a split of the dataset to the feature stores that hold its images."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from topicap.data.dataset import Split
from topicap.data.stored import Example, read_split
from topicap.features.store import FeatureStore
from topicap.io.errors import InputError, some_of
from topicap.io.files import read_record


def open_split(dataset: Path, stores: Sequence[Path], split: Split) -> tuple[FeatureStore, list[Example]]:
    """Return the first store, and the images of the split that every store has features for.

    `store[image.key]` gives an image's features. An ensemble has several stores, and the features from the
    other stores then come as `Features.others`.
    """
    first, *others = map(FeatureStore, stores)
    images = examples_with_features(dataset, first, split)
    for other in others:
        other_keys = {image.place: image.key for image in examples_with_features(dataset, other, split)}
        images = [image for image in images if image.place in other_keys]
        first.join(other, {image.key: other_keys[image.place] for image in images})
    return first, images


def examples_with_features(dataset: Path, store: FeatureStore, split: Split) -> list[Example]:
    """Return the split's images, each with its key in the store.

    Images that were missing or unreadable at extraction are left out. Any other image without features is an
    error, so that a damaged store cannot silently shrink a split.
    """
    skipped = {"", *skipped_keys(store)}  # an image whose file is missing has an empty key
    keyed = (replace(example, key=store.key_of(example)) for example in read_split(dataset, split))
    examples = [example for example in keyed if example.key not in skipped]
    lacking = [example.file for example in examples if example.key not in store]
    if lacking:
        raise InputError(
            f"{store.folder} has no features for {some_of(lacking)}. "
            "Delete finished.json in that folder and run the command again, to extract them."
        )
    if not examples:
        raise InputError(f"All the images of the {split} split are missing or unreadable.")
    return examples


def skipped_keys(store: FeatureStore) -> list[str]:
    """Return the keys of the images that were skipped as unreadable when the store was filled."""
    return [image["key"] for image in read_record(store.folder, "skipped")["images"]]


def pooled_features(store: FeatureStore, images: Sequence[Example]) -> np.ndarray:
    """Return the images' pooled features as a float32 matrix [images, P]."""
    return np.stack([store[image.key].pooled for image in images]).astype(np.float32)
