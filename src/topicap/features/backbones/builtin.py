"""`builtin:histograms`: histograms of colours and of their edges. It has no weights and downloads nothing.

The demo uses it. A deep network with random weights is no substitute: the background accounts for nearly
all the variance of its features, and a small object is lost in the rest.
"""

from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from topicap.features.backbones.base import Backbone, Preprocessing
from topicap.io.errors import InputError

LEVELS = 4  # Red, green and blue each have this many levels, which gives 64 colours.
STRIDE = 32  # pixels between the cells of the feature map, as in a ResNet
EDGE_WEIGHT = 6  # An object has far fewer pixels on its edges than inside them.
SMALL_COUNT = 100  # Counts grow linearly up to about this, and logarithmically above it.
SCALE = 3  # This brings the features to the range of a trained ResNet's.


class Histograms(Backbone):
    """Count each colour's pixels, and the length of its vertical and of its horizontal edges."""

    max_batch_size = 4  # Every pixel becomes 192 numbers, so larger batches only waste memory.

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        colours = _colour_shares(pixels)
        vertical_edges = F.pad(colours.diff(dim=3).abs(), (0, 1))
        horizontal_edges = F.pad(colours.diff(dim=2).abs(), (0, 0, 0, 1))
        counts = torch.cat(
            [
                _count_in_tiles(colours),
                EDGE_WEIGHT * _count_in_tiles(vertical_edges),
                EDGE_WEIGHT * _count_in_tiles(horizontal_edges),
            ],
            dim=1,
        )
        # A cell covers 4 × 4 tiles and overlaps its neighbours, so a small object lies whole in some cell.
        cells = F.avg_pool2d(counts, kernel_size=4, stride=2, padding=1, divisor_override=1)
        return _compress(counts.sum((2, 3))), _compress(cells)


def _colour_shares(pixels: Tensor) -> Tensor:
    """Return soft one-hot colours [B, LEVELS³, H, W] for pixels [B, 3, H, W] in the range 0 to 1."""
    levels = torch.arange(LEVELS, device=pixels.device).view(-1, 1, 1)
    distances = (pixels.contiguous()[:, :, None] * (LEVELS - 1) - levels).abs()
    red, green, blue = (1 - distances).clamp(min=0).unbind(1)
    return (red[:, :, None, None] * green[:, None, :, None] * blue[:, None, None, :]).flatten(1, 3)


def _count_in_tiles(values: Tensor) -> Tensor:
    """Add the values up in square tiles of half the stride."""
    return F.avg_pool2d(values, STRIDE // 2, ceil_mode=True, divisor_override=1)


def _compress(counts: Tensor) -> Tensor:
    """Keep the background's large counts from drowning an object's small ones."""
    return SCALE * (counts / SMALL_COUNT).log1p()


def load(name: str, folder: Path) -> Backbone:
    """Return the built-in backbone, which needs nothing from `folder`."""
    return Histograms()


def fetch(name: str, weights: str, folder: Path) -> Preprocessing:
    """Return the backbone's preprocessing. There are no weights to save."""
    if weights not in ("pretrained", "untrained"):
        raise InputError(f"builtin:{name} has no weights, so it cannot load {weights}. Remove `weights`.")
    return Preprocessing(224, None, int(Image.Resampling.BILINEAR), mean=[0.0] * 3, std=[1.0] * 3)
