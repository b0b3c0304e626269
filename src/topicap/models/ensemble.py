"""Several decoders that share a vocabulary, and write each word by the mean of their probabilities."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from topicap.models.decoder import Decoder, Images, Prediction, State, Step
from topicap.models.kernels.active import ActiveCaptions
from topicap.models.kernels.captions import Captions


class Memory(NamedTuple):
    of_members: list[Any]
    state_parts: list[int]  # how many tensors of the state are each member's, once a search has started


class Ensemble(Decoder[Memory]):
    def __init__(self, members: Sequence[Decoder], reads: Sequence[int]) -> None:
        """`reads` says which features each member gets: 0 for the first, n for the nth of the others."""
        super().__init__(members[0].settings, members[0].sizes)
        self.members, self.reads = list(members), list(reads)
        self.member = nn.ModuleList(members)
        self.validates_in_bf16 = any(member.validates_in_bf16 for member in members)

    def encode(self, images: Images) -> Memory:
        sources = (images, *images.others)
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
        """Its attention is the mean of those members' that look at the first features."""
        found = [m.predict(own, captions) for m, own in zip(self.members, memory.of_members, strict=True)]
        looks = [
            p.attention for p, n in zip(found, self.reads, strict=True) if p.attention is not None and not n
        ]
        return Prediction(
            _mean([p.logits for p in found]), attention=torch.stack(looks).mean(0) if looks else None
        )


def _mean(logits: Sequence[Tensor]) -> Tensor:
    return torch.stack([own.float().log_softmax(1) for own in logits]).logsumexp(0) - math.log(len(logits))
