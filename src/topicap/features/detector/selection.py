"""Choosing an image's regions among a detector's proposals, as Anderson et al. do."""

import numpy as np

OVERLAP = 0.3
CONFIDENCE = 0.2


def select_regions(boxes: np.ndarray, scores: np.ndarray, least: int, most: int) -> np.ndarray:
    """The places of the chosen among boxes [N, 4] with class scores [N, C], the most confident first.

    A box's confidence is its best score among the classes in which it survives suppression. Those that
    reach the threshold are kept, but at least `least` and at most `most`.
    """
    confidence = np.where(_survivors(boxes, scores), scores, 0).max(1)
    count = np.clip((confidence >= CONFIDENCE).sum(), least, most)
    return np.argsort(-confidence, kind="stable")[:count]


def _survivors(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """[N, C]: non-maximum suppression in every class at once. The classes share their boxes' overlaps."""
    overlapping = _overlaps(boxes) > OVERLAP
    np.fill_diagonal(overlapping, False)
    classes = np.arange(scores.shape[1])
    alive = np.ones(scores.shape[::-1], bool)
    for box in np.argsort(-scores, axis=0, kind="stable"):  # each class's next best
        stands = alive[classes, box]
        alive[stands] &= ~overlapping[box[stands]]
    return alive.T


def _overlaps(boxes: np.ndarray) -> np.ndarray:
    """[N, N], intersection over union."""
    sides = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(boxes[:, None, :2], boxes[:, :2])
    shared, areas = sides.clip(0).prod(2), (boxes[:, 2:] - boxes[:, :2]).prod(1)
    return shared / np.maximum(areas[:, None] + areas - shared, 1e-9)
