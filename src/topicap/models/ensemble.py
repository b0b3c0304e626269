"""An ensemble of decoders that share a vocabulary. Their probabilities are averaged at each word."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from topicap.models.decoder import Decoder, Images, Prediction, State, Step
from topicap.models.kernels.captions import ActiveCaptions, Captions


class Memory(NamedTuple):
    of_members: list[Any]
    state_parts: list[int]  # the number of tensors in each member's state; `start` fills this in


class Ensemble(Decoder[Memory]):
    def __init__(self, members: Sequence[Decoder], reads: Sequence[int]) -> None:
        """Combine the members. `reads[i]` is the index of the feature store that member i reads.

        Index 0 means the `Images` themselves, and index n means `Images.others[n - 1]`.
        """
        super().__init__(members[0].settings, members[0].sizes)
        self.members, self.reads = list(members), list(reads)
        self.member = nn.ModuleList(members)
        self.validates_in_bf16 = any(member.validates_in_bf16 for member in members)

    def encode(self, images: Images) -> Memory:
        sources = (images, *(replace(other, prompts=images.prompts) for other in images.others))
        return Memory([m.encode(sources[n]) for m, n in zip(self.members, self.reads, strict=True)], [])

    def start(self, memory: Memory, active: ActiveCaptions) -> State:
        states = [m.start(own, active) for m, own in zip(self.members, memory.of_members, strict=True)]
        memory.state_parts[:] = map(len, states)
        return sum(states, ())

    def step(self, memory: Memory, active: ActiveCaptions, word: Tensor, state: State) -> Step:
        raise NotImplementedError("Each member takes its own steps, in `next_logits`.")

    def next_logits(
        self, memory: Memory, active: ActiveCaptions, words: Tensor, state: State
    ) -> tuple[Tensor, State]:
        parts = iter(state)
        found = [
            member.next_logits(own, active, words, tuple(islice(parts, count)))
            for member, own, count in zip(self.members, *memory, strict=True)
        ]
        return _mean([logits for logits, _ in found]), sum((state for _, state in found), ())

    def forward(self, memory: Memory, captions: Captions) -> Prediction:
        """Average the members' predictions, and the attention of the members that read the first store."""
        found = [m.predict(own, captions) for m, own in zip(self.members, memory.of_members, strict=True)]
        weights = [
            prediction.attention
            for prediction, store in zip(found, self.reads, strict=True)
            if prediction.attention is not None and store == 0
        ]
        attention = torch.stack(weights).mean(0) if weights else None
        return Prediction(_mean([prediction.logits for prediction in found]), attention=attention)


def _mean(logits: Sequence[Tensor]) -> Tensor:
    """Return the logarithm of the mean of the members' probabilities."""
    return torch.stack([own.float().log_softmax(1) for own in logits]).logsumexp(0) - math.log(len(logits))
