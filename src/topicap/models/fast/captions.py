"""A batch of captions with no padding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from topicap.models.fast.active import Rows
from topicap.runtime.devices import send
from topicap.text.vocabulary import END


@dataclass(frozen=True)
class Captions:
    """Captions packed step by step, longest first, so that the live ones are always the first rows."""

    rows: Rows
    alive: list[int]  # how many captions each step has
    inputs: Tensor  # [T], T = sum(alive): the word before each target
    targets: Tensor  # [T]
    row: Tensor  # [T], the caption that each target belongs to

    @classmethod
    def pack(cls, captions: Sequence[Sequence[Sequence[int]]]) -> "Captions":
        """From image -> caption -> the words to predict, with the end token where there is one."""
        per_image = max(map(len, captions))
        slots = {
            b * per_image + k: words for b, image in enumerate(captions) for k, words in enumerate(image)
        }
        order = sorted(slots, key=lambda slot: -len(slots[slot]))
        lengths = np.array([len(slots[slot]) for slot in order])
        padded = np.full((lengths[0] + 1, len(order)), END)
        for row, slot in enumerate(order):
            padded[1 : lengths[row] + 1, row] = slots[slot]
        real = np.arange(lengths[0])[:, None] < lengths  # [steps, N]
        packed = map(torch.from_numpy, (padded[:-1][real], padded[1:][real], real.nonzero()[1].copy()))
        return cls(Rows(torch.tensor(order), len(captions), per_image), real.sum(1).tolist(), *packed)

    def to(self, device: torch.device) -> "Captions":
        slots, *packed = (send(x, device) for x in (self.rows.slots, self.inputs, self.targets, self.row))
        return Captions(replace(self.rows, slots=slots), self.alive, *packed)

    def sum_per_caption(self, values: Tensor) -> Tensor:
        """[T, ...] -> [N, ...]"""
        return values.new_zeros(len(self.rows), *values.shape[1:]).index_add(0, self.row, values)

    def mean_per_caption(self, values: Tensor) -> Tensor:
        """[T, D] -> [N, D]"""
        return self.sum_per_caption(values) / self.sum_per_caption(torch.ones_like(values[:, :1]))

    def last_per_caption(self, values: Tensor) -> Tensor:
        """[T, ...] -> [N, ...], each caption's at its own last step."""
        places = torch.arange(len(self.row), device=self.row.device)
        return values[torch.zeros_like(self.rows.slots).scatter_reduce(0, self.row, places, "amax")]
