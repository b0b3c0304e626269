"""Running a decoder over known captions, with no work spent on padding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from topicap.data.vocabulary import END
from topicap.decoding import draw
from topicap.models.decoder import Decoder, Step
from topicap.models.loop_layers import one_gradient_product
from topicap.models.rows import Rows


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
        rows = replace(self.rows, slots=self.rows.slots.to(device))
        return Captions(
            rows, self.alive, self.inputs.to(device), self.targets.to(device), self.row.to(device)
        )


def teacher_force(decoder: Decoder, memory: Any, captions: Captions, sampling: float = 0.0) -> list[Step]:
    """Every step's result. With chance `sampling`, a row reads a word that it drew itself."""
    steps: list[Step] = []
    with one_gradient_product(decoder):
        rows = captions.rows
        state = decoder.start(memory, rows)
        for word in decoder.read(captions.inputs).split(captions.alive):
            if len(word) < len(rows):
                rows, state = rows[: len(word)], tuple(part[: len(word)] for part in state)
            if sampling and steps:
                word = _with_own_words(decoder, word, steps[-1].output, sampling)
            steps.append(decoder.step(memory, rows, word, state))
            state = steps[-1].state
    return steps


def logits_of(decoder: Decoder, steps: Sequence[Step]) -> Tensor:
    """[T, words], in the order of `Captions.targets`, from one product."""
    return decoder.logits(torch.cat([step.output for step in steps]))


def _with_own_words(decoder: Decoder, word: Tensor, previous_output: Tensor, sampling: float) -> Tensor:
    chosen = (
        (torch.rand(len(word)) < sampling).nonzero().squeeze(1)
    )  # on the host, which then waits for no GPU
    if len(chosen) == 0:
        return word
    chosen = chosen.to(word.device, non_blocking=True)
    with torch.no_grad():
        own = draw(decoder.logits(previous_output[chosen]))
    return word.index_copy(0, chosen, decoder.read(own))
