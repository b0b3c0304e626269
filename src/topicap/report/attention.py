"""Attention maps: the part of a photograph that each region covers, and a picture of each word's weights."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from topicap.report.figures import save

THUMBNAIL_PIXELS = 256
MIN_BRIGHTNESS = 0.2  # of a pixel that got no attention


class WordAttention(NamedTuple):
    boxes: np.ndarray  # [regions, 4]: left, top, right and bottom, as fractions of the photograph's size
    weights: np.ndarray  # [words, regions]


def region_boxes(
    origin: Mapping[str, Any], boxes: np.ndarray | None, size: tuple[int, int]
) -> np.ndarray | None:
    """Return the regions' boxes as fractions of the photograph's `size`, or None if they are unknown.

    `boxes` are a detector's, in pixels. Without them, the boxes are the cells of the backbone's grid, which
    `origin` describes. Imported features may have neither.
    """
    fractions = _grid(origin, size) if boxes is None else boxes / np.tile(size, 2)
    return None if fractions is None else fractions.clip(0, 1)


def _grid(origin: Mapping[str, Any], size: tuple[int, int]) -> np.ndarray | None:
    """Return the boxes of the grid's cells in reading order. They cover the crop that the backbone saw."""
    if "grid" not in origin:
        return None
    side, crop_share = origin["grid"], origin["preprocessing"]["crop_share"]
    crop = crop_share * min(size) / np.array(size) if crop_share else np.ones(2)
    cells = np.array([(x, y) for y in range(side) for x in range(side)])
    top_left = 0.5 + crop * (cells / side - 0.5)
    bottom_right = 0.5 + crop * ((cells + 1) / side - 0.5)
    return np.concatenate([top_left, bottom_right], axis=1)


def brightness(attention: WordAttention, size: tuple[int, int]) -> np.ndarray:
    """Return [words, height, width]: the summed weights of the boxes over each pixel, scaled to at most 1."""
    heat = np.zeros((len(attention.weights), size[1], size[0]))
    boxes = (attention.boxes * np.tile(size, 2)).round().astype(int)
    for (left, top, right, bottom), weights in zip(boxes, attention.weights.T, strict=True):
        heat[:, top:bottom, left:right] += weights[:, None, None]
    return heat / np.maximum(heat.max((1, 2), keepdims=True), 1e-12)


def draw_attention(path: Path, photo: Image.Image, words: list[str], attention: WordAttention) -> None:
    """Draw the photograph, and then a copy for each word that is darkened where the word did not attend."""
    photo = photo.copy()
    photo.thumbnail((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS))
    pixels = np.asarray(photo) / 255
    shaded = pixels * (MIN_BRIGHTNESS + (1 - MIN_BRIGHTNESS) * brightness(attention, photo.size))[..., None]
    panels = list(zip(["", *words], [pixels, *shaded], strict=True))
    across = min(len(panels), 6)
    down = math.ceil(len(panels) / across)
    panel_height = 0.4 + 2 * min(1.5, photo.height / photo.width)
    figure = Figure(figsize=(2 * across, down * panel_height), layout="constrained")
    for number, (word, panel) in enumerate(panels, 1):
        axes = figure.add_subplot(down, across, number)
        axes.imshow(panel.clip(0, 1))
        axes.set_title(word, parse_math=False)
        axes.set_axis_off()
    save(figure, path)
