"""A decoder's attention over image regions. Any attention module fits any decoder.

Shapes: B images, K caption slots per image, N active captions, R regions, W the decoder's width, H heads, C
topics.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from topicap.io.errors import InputError
from topicap.models.kernels.captions import ActiveCaptions
from topicap.models.kernels.loop_layers import LoopLinear, LoopMatrix
from topicap.models.kernels.ops import Dropout, additive_scores
from topicap.models.kernels.route import without_autocast
from topicap.models.settings import AdditiveSettings, ModelSettings, MultiHeadSettings
from topicap.runtime.matmul import Linear


class Prepared(NamedTuple):
    """The keys and values that an attention module computes once per image and reads at every step."""

    keys: Any
    values: Any
    mask: Tensor | None  # [B, R], false at padding


class Attended(NamedTuple):
    """The result of one step of attention."""

    vector: Tensor  # [N, W]
    weights: Tensor  # [N, R]
    topics: Tensor | None = None  # [N, C], from an attention that has topics

    @property
    def extra_inputs(self) -> list[Tensor]:
        """Return what a decoder's LSTM reads besides the attended vector: the topics, if there are any."""
        return [] if self.topics is None else [self.topics]


class Attention(nn.Module, ABC):
    """The base class of attention modules."""

    Settings: ClassVar[type[ModelSettings]] = ModelSettings  # the config keys that it reads
    topics = 0  # the width of `Attended.topics`

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()

    @abstractmethod
    def prepare(self, regions: Tensor, mask: Tensor | None) -> Prepared:
        """Compute the keys and values of regions [B, R, W]. This runs once per image."""

    @abstractmethod
    def forward(self, query: Tensor, active: ActiveCaptions, image: Prepared) -> Attended:
        """Attend to the regions with queries [N, W]. This runs at every time step."""


def build_attention(settings: ModelSettings) -> Attention:
    """Build the attention module that the config names."""
    if settings.attention == "none":
        raise InputError(f"The decoder {settings.decoder} needs an attention module. Set `model.attention`.")
    return settings.class_named(settings.attention)(settings)


def softmax_over_regions(scores: Tensor, mask: Tensor | None) -> Tensor:
    """Return the softmax of scores [B, ..., R] over the regions, with zero weight on padding."""
    if mask is not None:
        scores = scores.masked_fill(~mask.view(len(mask), *[1] * (scores.ndim - 2), -1), -torch.inf)
    with without_autocast(scores):  # the kernel accumulates in fp32 anyway, so a cast would gain nothing
        return scores.softmax(-1)


def split_heads(values: Tensor, heads: int) -> Tensor:
    """Split the width into heads: [B, L, W] -> [B, H, L, W / H]."""
    return values.unflatten(2, (heads, -1)).transpose(1, 2)


def join_heads(values: Tensor) -> Tensor:
    """Concatenate the heads: [B, H, L, W / H] -> [B, L, W]."""
    return values.transpose(1, 2).flatten(2)


def mean_of_heads(values: Tensor) -> Tensor:
    """Average over the heads: [B, H, L, D] -> [B, L, D]."""
    return values.squeeze(1) if values.shape[1] == 1 else values.mean(1)


class MeanRegion(Attention):
    """The control with no attention: it ignores the query, and gives every region the same weight."""

    def prepare(self, regions: Tensor, mask: Tensor | None) -> Prepared:
        weights = softmax_over_regions(regions.new_zeros(regions.shape[:2]), mask)  # [B, R]
        return Prepared(weights, (weights[:, None] @ regions).squeeze(1), mask)

    def forward(self, query: Tensor, active: ActiveCaptions, image: Prepared) -> Attended:
        return Attended(active.of_image(image.values), active.of_image(image.keys))


class AdditiveAttention(Attention):
    """Up-Down's attention: a_i = w · tanh(W_v v_i + W_h h), α = softmax(a), result Σ α_i v_i."""

    Settings = AdditiveSettings

    def __init__(self, settings: AdditiveSettings) -> None:
        super().__init__(settings)
        self.key = Linear(settings.width, settings.attention_width)
        self.query = LoopLinear(settings.width, settings.attention_width, bias=False)
        self.score = nn.Linear(settings.attention_width, 1, bias=False)

    def prepare(self, regions: Tensor, mask: Tensor | None) -> Prepared:
        return Prepared(self.key(regions), LoopMatrix(regions.mT), mask)

    def forward(self, query: Tensor, active: ActiveCaptions, image: Prepared) -> Attended:
        scores = additive_scores(image.keys, active.to_grid(self.query(query)), self.score)
        weights = softmax_over_regions(scores, image.mask)  # [B, K, R]
        return Attended(active.from_grid(image.values(weights)), active.from_grid(weights))


class MultiHeadAttention(Attention):
    """AoANet's attention: in each head, softmax(q · k / √d) weighs that head's slice of the values."""

    Settings = MultiHeadSettings

    def __init__(self, settings: MultiHeadSettings) -> None:
        super().__init__(settings)
        self.heads = settings.heads
        self.key_and_value = Linear(settings.width, 2 * settings.width)
        self.query = nn.Sequential(nn.LayerNorm(settings.width), LoopLinear(settings.width, settings.width))
        self.dropout = Dropout(0.1)

    def prepare(self, regions: Tensor, mask: Tensor | None) -> Prepared:
        keys, values = (
            split_heads(x, self.heads).contiguous() for x in self.key_and_value(regions).chunk(2, 2)
        )
        return Prepared(LoopMatrix(keys * keys.shape[3] ** -0.5), LoopMatrix(values.mT), mask)

    def forward(self, query: Tensor, active: ActiveCaptions, image: Prepared) -> Attended:
        queries = split_heads(active.to_grid(self.query(query)), self.heads)  # [B, H, K, W / H]
        weights = softmax_over_regions(image.keys(queries), image.mask)  # [B, H, K, R]
        vector = join_heads(image.values(self.dropout(weights)))
        return Attended(active.from_grid(vector), active.from_grid(mean_of_heads(weights)))
