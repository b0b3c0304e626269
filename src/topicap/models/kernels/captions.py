"""A batch of captions with no padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from topicap.models.kernels.active import ActiveCaptions
from topicap.models.kernels.route import saves_launches
from topicap.runtime.devices import send


@dataclass(frozen=True)
class Captions:
    """Captions packed step by step, longest first, so that the active ones always come first."""

    active: ActiveCaptions
    batch_sizes: list[int]  # how many captions each step has
    inputs: Tensor  # [T], T = sum(batch_sizes): the word before each target
    targets: Tensor  # [T]
    caption: Tensor  # [T], the caption that each target belongs to

    @classmethod
    def pack(cls, captions: Sequence[Sequence[Sequence[int]]], start: int) -> "Captions":
        """From image -> caption -> the tokens to predict. `start` is the input before the first."""
        per_image = max(map(len, captions))
        slots = {
            b * per_image + k: words for b, image in enumerate(captions) for k, words in enumerate(image)
        }
        order = sorted(slots, key=lambda slot: -len(slots[slot]))
        lengths = np.array([len(slots[slot]) for slot in order])
        padded = np.full((lengths[0] + 1, len(order)), start)
        for caption, slot in enumerate(order):
            padded[1 : lengths[caption] + 1, caption] = slots[slot]
        real = np.arange(lengths[0])[:, None] < lengths  # [steps, N]
        packed = map(torch.from_numpy, (padded[:-1][real], padded[1:][real], real.nonzero()[1].copy()))
        return cls(
            ActiveCaptions(torch.tensor(order), len(captions), per_image), real.sum(1).tolist(), *packed
        )

    def to(self, device: torch.device) -> "Captions":
        slots, *packed = (
            send(x, device) for x in (self.active.slots, self.inputs, self.targets, self.caption)
        )
        return Captions(replace(self.active, slots=slots), self.batch_sizes, *packed)

    @cached_property
    def position(self) -> Tensor:
        """[T], each target's place in its caption."""
        return (self.caption == 0).cumsum(0) - 1

    @cached_property
    def _place(self) -> Tensor:
        """[T], each target's place among the slots of all steps."""
        slots = self.active.images * self.active.per_image
        return self.active.slots.index_select(0, self.caption).add_(self.position, alpha=slots)

    @cached_property
    def _padded_place(self) -> Tensor:
        """[T], each target's place when every caption is as long as the longest."""
        return self.caption * len(self.batch_sizes) + self.position

    def words_as_slots(self) -> ActiveCaptions:
        """For a pass over whole captions: every target in a slot of its own, among those of its image."""
        longest, active = len(self.batch_sizes), self.active
        slots = active.slots.index_select(0, self.caption) * longest + self.position
        return ActiveCaptions(slots, active.images, active.per_image * longest)

    def steps(self, values: Tensor) -> Iterator[tuple[ActiveCaptions, Tensor]]:
        """The captions that each step works on, with their part of `values` [T, ...].

        On a GPU, every step works on every slot, and a finished caption's part is zeros.
        """
        if not saves_launches(values):
            return ((self.active[: len(part)], part) for part in values.split(self.batch_sizes))
        active = ActiveCaptions.full(self.active.images, self.active.per_image, values.device)
        padded = values.new_zeros(len(self.batch_sizes) * len(active), *values.shape[1:])
        return ((active, part) for part in padded.index_copy_(0, self._place, values).split(len(active)))

    def joined(self, parts: Sequence[Tensor]) -> Tensor:
        """[T, ...], from one result for each of `steps`."""
        whole = torch.cat(list(parts))
        return whole.index_select(0, self._place) if saves_launches(whole) else whole

    def padded(self, values: Tensor) -> Tensor:
        """[T, ...] -> [N, longest, ...], with zeros after each caption's end."""
        grid = values.new_zeros(len(self.active) * len(self.batch_sizes), *values.shape[1:])
        return grid.index_copy_(0, self._padded_place, values).unflatten(0, (len(self.active), -1))

    def packed(self, padded: Tensor) -> Tensor:
        """[N, longest, ...] -> [T, ...]"""
        return padded.flatten(0, 1).index_select(0, self._padded_place)

    def sum_per_caption(self, values: Tensor) -> Tensor:
        """[T, ...] -> [N, ...]"""
        return values.new_zeros(len(self.active), *values.shape[1:]).index_add(0, self.caption, values)

    def mean_per_caption(self, values: Tensor) -> Tensor:
        """[T, D] -> [N, D]"""
        return self.sum_per_caption(values) / self.sum_per_caption(torch.ones_like(values[:, :1]))

    def last_per_caption(self, values: Tensor) -> Tensor:
        """[T, ...] -> [N, ...], each caption's at its own last step."""
        places = torch.arange(len(self.caption), device=self.caption.device)
        return values[torch.zeros_like(self.active.slots).scatter_reduce(0, self.caption, places, "amax")]


def in_batches(
    sentences: Sequence[Sequence[int]], start: int, size: int, device: torch.device
) -> Iterator[Captions]:
    """For models of text alone, where each sentence stands for itself."""
    for first in range(0, len(sentences), size):
        yield Captions.pack([[words] for words in sentences[first : first + size]], start).to(device)
