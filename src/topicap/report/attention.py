"""Attention maps: the part of a photograph that each region covers, and a picture of each word's weights."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from topicap.features.boxes import heatmaps
from topicap.report.figures import save

THUMBNAIL_PIXELS = 256
MIN_BRIGHTNESS = 0.2  # of a pixel that got no attention


class WordAttention(NamedTuple):
    boxes: np.ndarray  # [regions, 4]: left, top, right and bottom, as fractions of the photograph's size
    weights: np.ndarray  # [words, regions]


def brightness(attention: WordAttention, size: tuple[int, int]) -> np.ndarray:
    """Return [words, height, width]: the summed weights of the boxes over each pixel, scaled to at most 1."""
    return heatmaps(attention.boxes, attention.weights, size[1], size[0])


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
