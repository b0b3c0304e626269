"""Drawing a random share of the training images."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")


def subset(images: Sequence[T], share: float = 1.0, seed: int = 0) -> list[T]:
    """Return a share of the images, in order. With the same seed, a larger share contains a smaller one."""
    kept = np.random.default_rng(seed).permutation(len(images))[: max(1, round(share * len(images)))]
    return [images[index] for index in np.sort(kept)]
