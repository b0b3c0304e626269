"""The interface under every search and every objective: encode an image once, then write word by word.

Shapes: B images, R regions, N active captions, T words of all the captions in a batch.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from topicap.features.store import Features
from topicap.models.attention import Attended
from topicap.models.kernels.active import ActiveCaptions
from topicap.models.kernels.captions import Captions
from topicap.models.kernels.loop_layers import step_loop
from topicap.models.kernels.route import saves_launches
from topicap.models.kernels.sampling import draw
from topicap.models.settings import ModelSettings
from topicap.runtime.devices import send

Memory = TypeVar("Memory")
State = tuple[Tensor, ...]  # each [N, ...], so that a search can drop and reorder any decoder's captions


@dataclass(frozen=True)
class Sizes:
    """What the data decides about a model's shape."""

    words: int
    pooled: int
    region: int
    guide: dict[str, Any] | None = None  # for a guided decoder, the sizes of the models that guide it
    base: dict[str, str] | None = None  # for `pretrained`, the name and revision of its base model
    captions: list[list[str]] | None = None  # for `nearest`, those of each training image


@dataclass(frozen=True)
class Images:
    pooled: Tensor  # [B, P]
    regions: Tensor  # [B, R, D]
    mask: Tensor | None = None  # [B, R], true at real regions; None where there is no padding
    topics: Tensor | None = None  # for a guided decoder, in place of its classifier's: [B] or [B, topics]
    others: tuple["Images", ...] = ()  # for an ensemble, the same images from its other backbones

    @classmethod
    def stack(cls, features: Sequence[Features]) -> "Images":
        """Pad to the most regions. The batch stays in half precision until it is on its device."""
        counts = [len(image.regions) for image in features]
        regions = np.zeros((len(features), max(counts), features[0].regions.shape[1]), np.float16)
        for padded, image in zip(regions, features, strict=True):
            padded[: len(image.regions)] = image.regions
        mask = (
            None if min(counts) == max(counts) else torch.arange(max(counts)) < torch.tensor(counts)[:, None]
        )
        pooled = torch.from_numpy(np.stack([image.pooled for image in features]))
        others = tuple(map(cls.stack, zip(*(image.others for image in features), strict=True)))
        return cls(pooled, torch.from_numpy(regions), mask, others=others)

    def to(self, device: torch.device) -> "Images":
        mask, topics = (None if part is None else send(part, device) for part in (self.mask, self.topics))
        pooled, regions = send(self.pooled, device).float(), send(self.regions, device).float()
        return Images(pooled, regions, mask, topics, tuple(other.to(device) for other in self.others))

    def __len__(self) -> int:
        return len(self.regions)


class Step(NamedTuple):
    output: Tensor  # [N, width], what `logits` reads
    state: State
    hidden: Tensor | None = None  # [N, width], the last recurrent layer's state, if it is not `output`
    attended: Attended | None = None


class Prediction(NamedTuple):
    """For whole captions, in the order of `Captions.targets`."""

    logits: Tensor  # [T, words]
    hidden: Tensor | None = None  # [T, width]; the auto-encoder regulariser needs it
    attention: Tensor | None = None  # [T, R]; pictures of attention need it
    topics: Tensor | None = None  # [T, C]; CLTA's prior needs it


class StepDecoder(nn.Module, ABC, Generic[Memory]):
    """Anything that writes word by word, given a memory of what it writes about.

    Searches call only `start` and `next_logits`, and training calls only `predict`.
    """

    embed_word: nn.Module  # [N] -> [N, word_width]
    to_words: nn.Linear  # the last layer of `logits`

    @abstractmethod
    def start(self, memory: Memory, active: ActiveCaptions) -> State:
        """The state before the first word."""

    def read(self, words: Tensor) -> Tensor:
        """[N] -> [N, any], all that depends on the previous word alone. Training runs it outside its loop."""
        return self.embed_word(words)

    @abstractmethod
    def step(self, memory: Memory, active: ActiveCaptions, word: Tensor, state: State) -> Step:
        """Advance each caption by one word; `word` comes from `read`."""

    def logits(self, output: Tensor) -> Tensor:
        """[N, width] -> [N, words]"""
        return self.to_words(output)

    def next_logits(
        self, memory: Memory, active: ActiveCaptions, words: Tensor, state: State
    ) -> tuple[Tensor, State]:
        """After `words` [N], the next word's log-probabilities up to a constant, and the new state."""
        if self.training or saves_launches(words):
            word = self.read(words)
        else:  # many captions have just written the same word, and without dropout it is read once for all
            distinct, places = words.unique(return_inverse=True)
            word = self.read(distinct).index_select(0, places)
        step = self.step(memory, active, word, state)
        return self.logits(step.output), step.state

    def predict(self, memory: Memory, captions: Captions, sampling: float = 0.0) -> Prediction:
        """Teacher forcing. With chance `sampling` a caption reads a word of its own, which takes steps."""
        return self._step_through(memory, captions, sampling) if sampling else self(memory, captions)

    def forward(self, memory: Memory, captions: Captions) -> Prediction:
        """A decoder that can predict all the words in one pass overrides this."""
        return self._step_through(memory, captions, 0.0)

    def _step_through(self, memory: Memory, captions: Captions, sampling: float) -> Prediction:
        steps: list[Step] = []
        with step_loop(self):
            for active, word in captions.steps(self.read(captions.inputs)):
                state = steps[-1].state if steps else self.start(memory, active)
                if steps and len(active) < len(steps[-1].output):
                    state = tuple(part[: len(active)] for part in state)
                if sampling and steps:
                    word = self._with_own_words(word, steps[-1].output, sampling)
                steps.append(self.step(memory, active, word, state))
        output = captions.joined([step.output for step in steps])
        hidden = [step.hidden for step in steps if step.hidden is not None]
        attended = [step.attended for step in steps if step.attended]
        topics = [found.topics for found in attended if found.topics is not None]
        return Prediction(
            self.logits(output),
            captions.joined(hidden) if hidden else output,
            captions.joined([found.weights for found in attended]) if attended else None,
            captions.joined(topics) if topics else None,
        )

    def _with_own_words(self, word: Tensor, previous_output: Tensor, sampling: float) -> Tensor:
        chosen = (torch.rand(len(word)) < sampling).nonzero().squeeze(1)  # on the host, so no GPU is awaited
        if len(chosen) == 0:
            return word
        chosen = send(chosen, word.device)
        # Under `no_grad`, an older torch's autocast would cache a cast of the output layer that has no
        # gradient, and use it again for the loss.
        own = draw(self.logits(previous_output.detach().index_select(0, chosen)).detach())
        return word.index_copy(0, chosen, self.read(own))

    @torch.no_grad()
    def init_output_bias(self, captions: Iterable[Sequence[int]]) -> None:
        """Before training, set the output bias to each word's log frequency.

        From a zero bias, the quickest way to those rates is to saturate the recurrent state into a constant.
        Up-Down does just that, and then needs epochs to come back out.
        """
        if (bias := getattr(getattr(self, "to_words", None), "bias", None)) is not None:
            counts = np.bincount(np.fromiter(chain.from_iterable(captions), int), minlength=len(bias)) + 1
            bias.copy_(torch.from_numpy(np.log(counts / counts.sum())))


class Decoder(StepDecoder[Memory]):
    """A decoder that writes about images."""

    Settings: ClassVar[type[ModelSettings]] = ModelSettings  # the config keys that it reads

    validates_in_bf16: bool = (
        False  # where the CPU has it. Smaller models gain too little to bear the rounding
    )

    def __init__(self, settings: ModelSettings, sizes: Sizes) -> None:
        super().__init__()
        self.settings, self.sizes = settings, sizes

    @abstractmethod
    def encode(self, images: Images) -> Memory:
        """All that depends on the image alone. Its captions and beams share the result."""

    def logged_scalars(self) -> dict[str, float]:
        """Learned scalars that get a column in the training curve."""
        return {}


def build_decoder(settings: ModelSettings, sizes: Sizes) -> Decoder:
    return settings.class_named(settings.decoder)(settings, sizes)
