"""Which captions are still being written, and of which images."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True)
class ActiveCaptions:
    """N captions (or beams, or samples), each in one slot of an `images` × `per_image` grid.

    Recurrent layers work on the N captions alone, so a finished caption costs nothing. Attention works on
    the grid, so an image's regions serve all its captions without being copied.
    """

    slots: Tensor  # [N]
    images: int
    per_image: int
    parents: Tensor | None = None  # [N]; captions with the same number here have the same state
    is_full: bool = False  # caption n is in slot n and no slot is empty, so the grid is only a view

    @classmethod
    def full(cls, images: int, per_image: int, device: torch.device) -> "ActiveCaptions":
        return cls(torch.arange(images * per_image, device=device), images, per_image, is_full=True)

    def __len__(self) -> int:
        return len(self.slots)

    def __getitem__(self, index: Tensor | slice) -> "ActiveCaptions":
        return ActiveCaptions(self.slots[index], self.images, self.per_image)

    @cached_property
    def image(self) -> Tensor:
        """[N], each caption's image."""
        return self.slots // self.per_image

    def of_image(self, values: Tensor) -> Tensor:
        """[images, ...] -> [N, ...]"""
        if self.is_full:
            return values[:, None].expand(-1, self.per_image, *values.shape[1:]).contiguous().flatten(0, 1)
        return values.index_select(0, self.image)

    def once_per_state(self, layer: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
        """`layer(values)`, for values that follow from the state alone: once for all beams of a parent."""
        if self.parents is None:
            return layer(values)
        distinct, places = self.parents.unique(return_inverse=True)
        one_of_each = torch.empty_like(distinct).scatter_(
            0, places, torch.arange(len(self), device=places.device)
        )
        return layer(values.index_select(0, one_of_each)).index_select(0, places)

    def to_grid(self, values: Tensor, fill: float = 0.0) -> Tensor:
        """[N, ...] -> [images, per_image, ...]"""
        if not self.is_full:
            grid = values.new_full((self.images * self.per_image, *values.shape[1:]), fill)
            values = grid.index_copy_(0, self.slots, values)
        return values.unflatten(0, (self.images, self.per_image))

    def from_grid(self, grid: Tensor) -> Tensor:
        """[images, per_image, ...] -> [N, ...]"""
        return grid.flatten(0, 1) if self.is_full else grid.flatten(0, 1).index_select(0, self.slots)
