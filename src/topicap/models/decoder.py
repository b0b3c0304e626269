"""The interface that every decoder implements: encode an image once, then write one word at a time.

Shapes: B images, R regions, N active captions, T tokens in all the captions of a batch, C topics.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from topicap.features.boxes import grid_cells, relative_boxes
from topicap.features.store import Features
from topicap.io.errors import InputError
from topicap.models.attention import Attended
from topicap.models.kernels.captions import ActiveCaptions, Captions
from topicap.models.kernels.loop_layers import step_loop
from topicap.models.kernels.ops import draw
from topicap.models.kernels.route import saves_launches
from topicap.models.settings import ModelSettings
from topicap.runtime.devices import send

Memory = TypeVar("Memory")
State = tuple[Tensor, ...]  # each [N, ...], so that a search can drop and reorder any decoder's captions


@dataclass(frozen=True)
class Sizes:
    """The dimensions of a model that come from the data, and not from the config."""

    words: int  # the size of the vocabulary
    pooled: int  # the width of an image's pooled feature
    region: int  # the width of a region's feature
    guide: dict[str, Any] | None = None  # for a guided decoder, the sizes of its classifier and embeddings
    base: dict[str, str] | None = None  # for `pretrained`, the name and revision of its base model
    captions: list[list[str]] | None = None  # for `nearest`, the captions of each training image


@dataclass(frozen=True)
class Images:
    """The features of a batch of images."""

    pooled: Tensor  # [B, P]
    regions: Tensor  # [B, R, D]
    mask: Tensor | None = None  # [B, R], false at padding; None if no image is padded
    topics: Tensor | None = None  # [B] or [B, topics], which a guided decoder reads instead of predicting
    others: tuple["Images", ...] = ()  # for an ensemble, the same images from its other backbones
    pixel_boxes: Sequence[np.ndarray | None] = ()  # each image's boxes, as the feature store has them
    grid: int | None = None  # for grid features, the number of cells along each side
    prompts: Sequence[str | None] = ()  # for a pretrained decoder, each image's own prompt, if it has one

    @classmethod
    def stack(cls, features: Sequence[Features], grids: Sequence[int | None] = ()) -> "Images":
        """Collate features into a half-precision batch, padded to the largest number of regions.

        `grids` has the value of `grid` for these features, and then for each of their `others`.
        """
        counts = [len(image.regions) for image in features]
        regions = np.zeros((len(features), max(counts), features[0].regions.shape[1]), np.float16)
        for padded, image in zip(regions, features, strict=True):
            padded[: len(image.regions)] = image.regions
        mask = None
        if min(counts) < max(counts):
            mask = torch.arange(max(counts)) < torch.tensor(counts)[:, None]
        others = zip(*(image.others for image in features), strict=True)
        return cls(
            pooled=torch.from_numpy(np.stack([image.pooled for image in features])),
            regions=torch.from_numpy(regions),
            mask=mask,
            others=tuple(cls.stack(other, grids[n : n + 1]) for n, other in enumerate(others, 1)),
            pixel_boxes=[image.boxes for image in features],
            grid=grids[0] if grids else None,
            prompts=[image.prompt for image in features],
        )

    @cached_property
    def boxes(self) -> Tensor:
        """Return each region's left, top, right and bottom edge as [B, R, 4], from 0 to 1. Padding is 0.

        The edges are fractions of the largest right and bottom edge among the image's regions, so they do
        not depend on the image's resolution. The boxes of grid features are the grid's cells.
        """
        boxes = np.zeros((*self.regions.shape[:2], 4), np.float32)
        if self.grid:
            boxes[:] = grid_cells(self.grid)
        else:
            for padded, pixels in zip(boxes, self.pixel_boxes or [None] * len(self), strict=True):
                if pixels is None:
                    raise InputError(
                        "The decoder reads `images.boxes`, but these features came without boxes. "
                        "Use features that have a box for each region."
                    )
                padded[: len(pixels)] = relative_boxes(pixels)
        return send(torch.from_numpy(boxes), self.regions.device)

    def to(self, device: torch.device) -> "Images":
        """Return the batch on `device`, with the features in single precision."""
        return replace(
            self,
            pooled=send(self.pooled, device).float(),
            regions=send(self.regions, device).float(),
            mask=None if self.mask is None else send(self.mask, device),
            topics=None if self.topics is None else send(self.topics, device),
            others=tuple(other.to(device) for other in self.others),
        )

    def __len__(self) -> int:
        return len(self.regions)


class Step(NamedTuple):
    """The result of one decoding step."""

    output: Tensor  # [N, width], what `logits` reads
    state: State
    hidden: Tensor | None = None  # [N, width], the last recurrent layer's state, if it is not `output`
    attended: Attended | None = None


class Prediction(NamedTuple):
    """A decoder's outputs for whole captions, with the tokens in the order of `Captions.targets`."""

    logits: Tensor  # [T, words]
    hidden: Tensor | None = None  # [T, width], for the auto-encoder loss
    attention: Tensor | None = None  # [T, R], for attention maps
    topics: Tensor | None = None  # [T, C], for the KL loss


class StepDecoder(nn.Module, ABC, Generic[Memory]):
    """A model that writes one word at a time, given a `memory` that encodes an image or a sentence.

    Searches call only `start` and `next_logits`, and training calls only `predict`.
    """

    embed_word: nn.Module  # [N] -> [N, word_width]
    to_words: nn.Linear  # the last layer of `logits`

    @abstractmethod
    def start(self, memory: Memory, active: ActiveCaptions) -> State:
        """Return the state before the first word."""

    def read(self, words: Tensor) -> Tensor:
        """Embed the previous words, [N] -> [N, any], and do any other work that depends only on them.

        Training calls this once for all tokens, outside the loop over time steps.
        """
        return self.embed_word(words)

    @abstractmethod
    def step(self, memory: Memory, active: ActiveCaptions, word: Tensor, state: State) -> Step:
        """Advance each caption by one word. `word` is the output of `read`."""

    def logits(self, output: Tensor) -> Tensor:
        """Project a step's output onto the vocabulary: [N, width] -> [N, words]."""
        return self.to_words(output)

    def next_logits(
        self, memory: Memory, active: ActiveCaptions, words: Tensor, state: State
    ) -> tuple[Tensor, State]:
        """Return the logits of the word that follows `words` [N], and the new state."""
        if self.training or saves_launches(words):
            word = self.read(words)
        else:  # without dropout, each distinct word needs to be embedded only once
            distinct, places = words.unique(return_inverse=True)
            word = self.read(distinct).index_select(0, places)
        step = self.step(memory, active, word, state)
        return self.logits(step.output), step.state

    def predict(self, memory: Memory, captions: Captions, sampling: float = 0.0) -> Prediction:
        """Predict every token of the captions with teacher forcing.

        `sampling` is the probability of scheduled sampling, in which the decoder reads a word that it sampled
        in place of the true one. If it is above zero, the decoder runs step by step.
        """
        return self._step_through(memory, captions, sampling) if sampling else self(memory, captions)

    def forward(self, memory: Memory, captions: Captions) -> Prediction:
        """Predict every token by calling `step` in a loop. Override this to predict them in one pass."""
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
        """Replace each true word, with probability `sampling`, by a word sampled from the previous step."""
        chosen = (torch.rand(len(word)) < sampling).nonzero().squeeze(1)  # on the CPU, to avoid a GPU sync
        if len(chosen) == 0:
            return word
        chosen = send(chosen, word.device)
        # Under `no_grad`, an older torch's autocast would cache a cast of the output layer that has no
        # gradient, and use it again for the loss.
        own = draw(self.logits(previous_output.detach().index_select(0, chosen)).detach())
        return word.index_copy(0, chosen, self.read(own))

    @torch.no_grad()
    def init_output_bias(self, captions: Iterable[Sequence[int]]) -> None:
        """Set the output bias to each word's log frequency in the captions. Call this before training.

        With a zero bias, the quickest way to learn those frequencies is to saturate the recurrent state into
        a constant. Up-Down does exactly that, and then needs several epochs to recover.
        """
        bias = getattr(getattr(self, "to_words", None), "bias", None)
        if bias is not None:
            counts = np.bincount(np.fromiter(chain.from_iterable(captions), int), minlength=len(bias)) + 1
            bias.copy_(torch.from_numpy(np.log(counts / counts.sum())))


class Decoder(StepDecoder[Memory]):
    """The base class of image captioning decoders."""

    Settings: ClassVar[type[ModelSettings]] = ModelSettings  # the config keys that it reads

    # Whether to validate in bf16 on CPUs that support it. Small models gain too little to justify that.
    validates_in_bf16: bool = False

    def __init__(self, settings: ModelSettings, sizes: Sizes) -> None:
        super().__init__()
        self.settings, self.sizes = settings, sizes

    @abstractmethod
    def encode(self, images: Images) -> Memory:
        """Return the `memory`: all that depends only on the image, which its captions and beams share."""

    def enable_encoder_cache(self) -> None:
        """Allow `encode` to cache results that depend only on frozen weights, for use in later epochs."""

    def logged_scalars(self) -> dict[str, float]:
        """Return learned scalars to record in the training curve, by column name."""
        return {}


def build_decoder(settings: ModelSettings, sizes: Sizes) -> Decoder:
    """Build the decoder that the config names, with new weights."""
    return settings.class_named(settings.decoder)(settings, sizes)
