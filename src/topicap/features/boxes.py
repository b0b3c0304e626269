"""Where an image's regions are, and drawing attention weights over them. This file does not import torch.

A box is its left, top, right and bottom edge, in that order.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np


def grid_cells(side: int) -> np.ndarray:
    """Return the boxes [side², 4] of a grid over the unit square, from left to right and top to bottom."""
    top_left = np.array([(x, y) for y in range(side) for x in range(side)])
    return np.concatenate([top_left, top_left + 1], 1) / side


def relative_boxes(boxes: np.ndarray) -> np.ndarray:
    """Return boxes in pixels as fractions of their largest right and bottom edge.

    Use this where the picture's size is not known. A detector's boxes usually reach the picture's edges.
    """
    extent = boxes[:, 2:].max(0).clip(min=1e-6)
    return (boxes / np.tile(extent, 2)).clip(0, 1)


def region_boxes(
    origin: Mapping[str, Any], boxes: np.ndarray | None, size: tuple[int, int]
) -> np.ndarray | None:
    """Return the regions' boxes as fractions of a picture whose width and height are `size`.

    `boxes` are the features' own, in pixels. Without them, the result is the cells of the backbone's grid,
    which `origin` describes. For imported features that have neither, it is None.
    """
    if boxes is not None:
        return (boxes / np.tile(size, 2)).clip(0, 1)
    if "grid" not in origin:
        return None
    # If the backbone cropped the picture, the grid covers only its centre.
    crop_share = origin["preprocessing"]["crop_share"]
    crop = crop_share * min(size) / np.array(size) if crop_share else np.ones(2)
    return (0.5 + np.tile(crop, 2) * (grid_cells(origin["grid"]) - 0.5)).clip(0, 1)


def heatmaps(boxes: np.ndarray, weights: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return maps [words, height, width], given fractional boxes [regions, 4] and weights [words, regions].

    A pixel's value is the sum of the weights of the boxes that cover it. Each map's maximum is 1.
    """
    maps = np.zeros((len(weights), height, width))
    pixel_boxes = (boxes * [width, height, width, height]).round().astype(int)
    for (left, top, right, bottom), by_word in zip(pixel_boxes, weights.T, strict=True):
        maps[:, top:bottom, left:right] += by_word[:, None, None]
    return maps / np.maximum(maps.max((1, 2), keepdims=True), 1e-12)
