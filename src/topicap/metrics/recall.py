"""Recall@K of caption retrieval."""

import numpy as np

RANKS = (1, 5, 10)
FOLD = 1000


def recall_at(distance: np.ndarray, owner: np.ndarray) -> dict[str, float]:
    """The share of images, times 100, with one of their own captions among their K nearest.

    `distance` is [images, captions], and `owner` gives each caption's image. A tie counts against the
    image, so that a model that finds all captions alike scores nothing.
    """
    ahead = np.empty(len(distance), int)
    for image, row in enumerate(distance):
        own = owner == image
        ahead[image] = np.count_nonzero(row[~own] <= row[own].min())
    return {f"recall{rank}": 100 * float(np.mean(ahead < rank)) for rank in RANKS}


def recall_in_folds(distance: np.ndarray, owner: np.ndarray, fold: int = FOLD) -> dict[str, float]:
    """The mean over whole folds of consecutive images, each searching its own captions alone."""
    folds = []
    for start in range(0, len(distance) - fold + 1, fold):
        inside = (owner >= start) & (owner < start + fold)
        folds.append(recall_at(distance[start : start + fold, inside], owner[inside] - start))
    return {name: float(np.mean([scores[name] for scores in folds])) for name in folds[0]}
