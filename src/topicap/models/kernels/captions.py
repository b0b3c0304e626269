"""Batches of captions without padding, and the mapping from each caption to its image.

Shapes: N is the number of captions, and T is the number of tokens in all of them together.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from topicap.models.kernels.route import saves_launches
from topicap.runtime.devices import send


@dataclass(frozen=True)
class ActiveCaptions:
    """The N unfinished captions (or beams, or samples), each in one slot of an `images` × `per_image` grid.

    Recurrent layers work on the N captions alone, so a finished caption costs nothing. Attention works on the
    grid, so all captions of an image read its regions without copying them.
    """

    slots: Tensor  # [N]
    images: int
    per_image: int
    parents: Tensor | None = None  # [N], in beam search; captions with the same parent have the same state
    is_full: bool = False  # caption n is in slot n and no slot is empty, so the grid is only a view

    @classmethod
    def full(cls, images: int, per_image: int, device: torch.device) -> "ActiveCaptions":
        """Return a grid in which every slot holds a caption."""
        return cls(torch.arange(images * per_image, device=device), images, per_image, is_full=True)

    def __len__(self) -> int:
        return len(self.slots)

    def __getitem__(self, index: Tensor | slice) -> "ActiveCaptions":
        return ActiveCaptions(self.slots[index], self.images, self.per_image)

    @cached_property
    def image(self) -> Tensor:
        """Return the index of each caption's image, with shape [N]."""
        return self.slots // self.per_image

    def of_image(self, values: Tensor) -> Tensor:
        """Give each caption the entry of its image: [images, ...] -> [N, ...]."""
        if self.is_full:
            return values[:, None].expand(-1, self.per_image, *values.shape[1:]).contiguous().flatten(0, 1)
        return values.index_select(0, self.image)

    def once_per_state(self, layer: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
        """Return `layer(values)`, computed only once for beams that have the same parent.

        `values` must depend only on the decoder's state, which such beams share.
        """
        if self.parents is None:
            return layer(values)
        distinct, places = self.parents.unique(return_inverse=True)
        one_of_each = torch.empty_like(distinct).scatter_(
            0, places, torch.arange(len(self), device=places.device)
        )
        return layer(values.index_select(0, one_of_each)).index_select(0, places)

    def to_grid(self, values: Tensor, fill: float = 0.0) -> Tensor:
        """Group the values by image, with `fill` in empty slots: [N, ...] -> [images, per_image, ...]."""
        if not self.is_full:
            grid = values.new_full((self.images * self.per_image, *values.shape[1:]), fill)
            values = grid.index_copy_(0, self.slots, values)
        return values.unflatten(0, (self.images, self.per_image))

    def from_grid(self, grid: Tensor) -> Tensor:
        """Undo `to_grid`: [images, per_image, ...] -> [N, ...]."""
        return grid.flatten(0, 1) if self.is_full else grid.flatten(0, 1).index_select(0, self.slots)


@dataclass(frozen=True)
class Captions:
    """A batch of captions, packed like a `PackedSequence`: step by step, with the longest caption first."""

    active: ActiveCaptions
    batch_sizes: list[int]  # the number of unfinished captions at each step
    inputs: Tensor  # [T], T = sum(batch_sizes): the word before each target
    targets: Tensor  # [T]
    caption: Tensor  # [T], the index of the caption that each target belongs to
    topic_prior: Tensor | None = None  # [N, topics], each caption's LDA posterior, in training with CLTA

    @classmethod
    def pack(cls, captions: Sequence[Sequence[Sequence[int]]], start: int) -> "Captions":
        """Pack token ids that are given as `captions[image][caption][position]`.

        `start` is the token that the decoder reads before the first word.
        """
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
        return cls(
            active=ActiveCaptions(torch.tensor(order), len(captions), per_image),
            batch_sizes=real.sum(1).tolist(),
            inputs=torch.from_numpy(padded[:-1][real]),
            targets=torch.from_numpy(padded[1:][real]),
            caption=torch.from_numpy(real.nonzero()[1].copy()),
        )

    def to(self, device: torch.device) -> "Captions":
        slots, inputs, targets, caption = (
            send(x, device) for x in (self.active.slots, self.inputs, self.targets, self.caption)
        )
        prior = None if self.topic_prior is None else send(self.topic_prior, device)
        active = replace(self.active, slots=slots)
        return Captions(active, self.batch_sizes, inputs, targets, caption, prior)

    @cached_property
    def position(self) -> Tensor:
        """Return each target's position in its caption, with shape [T]."""
        return (self.caption == 0).cumsum(0) - 1

    @cached_property
    def _place(self) -> Tensor:
        """Return each target's index in a flattened [steps, images, per_image] tensor."""
        slots = self.active.images * self.active.per_image
        return self.active.slots.index_select(0, self.caption).add_(self.position, alpha=slots)

    @cached_property
    def _padded_place(self) -> Tensor:
        """Return each target's index in a flattened [N, longest] tensor."""
        return self.caption * len(self.batch_sizes) + self.position

    def words_as_slots(self) -> ActiveCaptions:
        """Return a grid in which each token has its own slot, so attention can run on all tokens at once."""
        longest, active = len(self.batch_sizes), self.active
        slots = active.slots.index_select(0, self.caption) * longest + self.position
        return ActiveCaptions(slots, active.images, active.per_image * longest)

    def steps(self, values: Tensor) -> Iterator[tuple[ActiveCaptions, Tensor]]:
        """Yield the active captions of each time step, with their slice of `values` [T, ...].

        On a GPU every step includes every slot, and the values of a finished caption are zeros.
        """
        if not saves_launches(values):
            return ((self.active[: len(part)], part) for part in values.split(self.batch_sizes))
        active = ActiveCaptions.full(self.active.images, self.active.per_image, values.device)
        padded = values.new_zeros(len(self.batch_sizes) * len(active), *values.shape[1:])
        return ((active, part) for part in padded.index_copy_(0, self._place, values).split(len(active)))

    def joined(self, parts: Sequence[Tensor]) -> Tensor:
        """Concatenate the results of the time steps that `steps` yielded into one tensor [T, ...]."""
        whole = torch.cat(list(parts))
        return whole.index_select(0, self._place) if saves_launches(whole) else whole

    def padded(self, values: Tensor) -> Tensor:
        """Pad each caption with zeros after its end: [T, ...] -> [N, longest, ...]."""
        grid = values.new_zeros(len(self.active) * len(self.batch_sizes), *values.shape[1:])
        return grid.index_copy_(0, self._padded_place, values).unflatten(0, (len(self.active), -1))

    def packed(self, padded: Tensor) -> Tensor:
        """Undo `padded`: [N, longest, ...] -> [T, ...]."""
        return padded.flatten(0, 1).index_select(0, self._padded_place)

    def sum_per_caption(self, values: Tensor) -> Tensor:
        """Sum over the tokens of each caption: [T, ...] -> [N, ...]."""
        return values.new_zeros(len(self.active), *values.shape[1:]).index_add(0, self.caption, values)

    def mean_per_caption(self, values: Tensor) -> Tensor:
        """Average over the tokens of each caption: [T, D] -> [N, D]."""
        return self.sum_per_caption(values) / self.sum_per_caption(torch.ones_like(values[:, :1]))

    def last_per_caption(self, values: Tensor) -> Tensor:
        """Select the value at the last token of each caption: [T, ...] -> [N, ...]."""
        places = torch.arange(len(self.caption), device=self.caption.device)
        return values[torch.zeros_like(self.active.slots).scatter_reduce(0, self.caption, places, "amax")]


def in_batches(
    sentences: Sequence[Sequence[int]], start: int, size: int, device: torch.device
) -> Iterator[Captions]:
    """Yield the sentences as packed batches of `size`, for models that read text and no images."""
    for first in range(0, len(sentences), size):
        yield Captions.pack([[words] for words in sentences[first : first + size]], start).to(device)
