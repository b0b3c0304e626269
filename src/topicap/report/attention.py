"""Where a captioner looked for each word: as weights over boxes, and as a picture."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from topicap.features.store import Features
from topicap.report.plots import save

if TYPE_CHECKING:  # building the DAG imports this module, and no torch
    from topicap.inference.captioner import Captioner

SIDE = 256
DARKEST = 0.2  # of a place that got no attention


class WordAttention(NamedTuple):
    boxes: np.ndarray  # [R, 4]: left, top, right, bottom, as shares of the picture
    weights: np.ndarray  # [words, R]


def word_attention(
    model: "Captioner", features: Features, caption: str, size: tuple[int, int]
) -> WordAttention | None:
    """None for a model without attention, and for regions whose places are unknown."""
    weights, boxes = model.attention([features], [caption]), boxes_of(model.origin, features, size)
    return None if weights is None or boxes is None else WordAttention(boxes, weights[0].cpu().numpy())


def boxes_of(origin: Mapping[str, Any], features: Features, size: tuple[int, int]) -> np.ndarray | None:
    """As `WordAttention` has them, if they are known."""
    boxes = _grid(origin, size) if features.boxes is None else features.boxes / np.tile(size, 2)
    return None if boxes is None else boxes.clip(0, 1)


def _grid(origin: Mapping[str, Any], size: tuple[int, int]) -> np.ndarray | None:
    """The cells of the part of the picture that the backbone saw, row by row."""
    if "grid" not in origin:
        return None
    side, share = origin["grid"], origin["preprocessing"]["crop_share"]
    seen = share * min(size) / np.array(size) if share else np.ones(2)
    cells = np.array([(column, row) for row in range(side) for column in range(side)])
    return np.concatenate([0.5 + seen * ((cells + edge) / side - 0.5) for edge in (0, 1)], 1)


def brightness(found: WordAttention, size: tuple[int, int]) -> np.ndarray:
    """[words, height, width] from 0 to 1: the weights of the boxes over each place, against the most."""
    heat = np.zeros((len(found.weights), size[1], size[0]))
    for (left, top, right, bottom), weights in zip(
        (found.boxes * np.tile(size, 2)).round().astype(int), found.weights.T, strict=True
    ):
        heat[:, top:bottom, left:right] += weights[:, None, None]
    return heat / np.maximum(heat.max((1, 2), keepdims=True), 1e-12)


def draw_attention(path: Path, photo: Image.Image, words: list[str], found: WordAttention) -> None:
    photo = photo.copy()
    photo.thumbnail((SIDE, SIDE))
    pixels = np.asarray(photo) / 255
    shaded = pixels * (DARKEST + (1 - DARKEST) * brightness(found, photo.size))[..., None]
    panels = list(zip(["", *words], [pixels, *shaded], strict=True))
    columns = min(len(panels), 6)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(
        figsize=(2 * columns, rows * (0.4 + 2 * min(1.5, photo.height / photo.width))), layout="constrained"
    )
    for number, (word, panel) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.imshow(panel.clip(0, 1))
        axes.set_title(word, parse_math=False)
        axes.set_axis_off()
    save(figure, path)
