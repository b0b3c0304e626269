"""Random subsets of a dataset: a share of the training images, or `dataset.limit` images of each split."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from topicap.data.dataset import SPLITS, Dataset
from topicap.data.settings import DatasetSettings
from topicap.io.digests import digest

T = TypeVar("T")


def subset(images: Sequence[T], share: float = 1.0, seed: int = 0) -> list[T]:
    """Return a share of the images, in order. With the same seed, a larger share contains a smaller one."""
    kept = np.random.default_rng(seed).permutation(len(images))[: max(1, round(share * len(images)))]
    return [images[index] for index in np.sort(kept)]


def limit_dataset(dataset: Dataset, settings: DatasetSettings) -> Dataset:
    """Return the dataset with at most `settings.limit` captioned images in each split.

    The images are drawn at random by their ids and the seed, so the draw does not depend on which files are
    present, and a larger limit keeps the images of a smaller one.
    """
    if not settings.limit:
        return dataset
    kept = set()
    for split in SPLITS:
        ids = [i.id for i in (*dataset.images, *dataset.missing) if i.split == split and i.captions]
        ids.sort(key=lambda image_id: digest([settings.seed, image_id]))
        kept.update(ids[: getattr(settings.limit, split)])
    return replace(
        dataset,
        images=tuple(image for image in dataset.images if image.id in kept),
        missing=tuple(image for image in dataset.missing if image.id in kept),
    )
