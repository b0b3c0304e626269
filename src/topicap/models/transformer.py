"""A pre-norm transformer (Vaswani et al., 2017): an encoder over regions, and a decoder over words.

It trains in one pass over whole captions, and decodes by steps with a cache of keys and values.
Shapes: B images, R regions, N captions, T words of all captions, L positions, W the width, H heads.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from topicap.models.attention import (
    Attended,
    Prepared,
    build_attention,
    join_heads,
    softmax_over_regions,
    split_heads,
)
from topicap.models.decoder import Decoder, Images, Prediction, Sizes, State, Step
from topicap.models.kernels.captions import ActiveCaptions, Captions
from topicap.models.kernels.loop_layers import LoopEmbedding, LoopLinear
from topicap.models.kernels.ops import Dropout
from topicap.models.kernels.route import saves_launches
from topicap.models.layers import feature_embedding
from topicap.models.settings import TransformerSettings
from topicap.runtime.matmul import Linear, matmul_dtype


class EncoderLayer(nn.Module):
    """Self-attention and a feed-forward block, each with a residual connection."""

    def __init__(self, settings: TransformerSettings, linear: type[Linear] = Linear) -> None:
        super().__init__()
        width, wide = settings.width, settings.feed_forward_width
        self.dropout = Dropout(settings.dropout)
        self.query_key_value = nn.Sequential(nn.LayerNorm(width), linear(width, 3 * width))
        self.from_self = linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), linear(width, wide), nn.ReLU(), self.dropout, linear(wide, width)
        )

    def with_self_attention(self, x: Tensor, attend: Callable[[Tensor], Tensor]) -> Tensor:
        return x + self.dropout(self.from_self(attend(self.query_key_value(x))))

    def with_feed_forward(self, x: Tensor) -> Tensor:
        return x + self.dropout(self.feed_forward(x))


class DecoderLayer(EncoderLayer):
    """An encoder layer with cross-attention between its two blocks, by the module that the config names."""

    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__(settings, LoopLinear)
        self.attention = build_attention(settings)
        self.from_image = LoopLinear(settings.width + self.attention.topics, settings.width)

    def forward(
        self, x: Tensor, attend: Callable[[Tensor], Tensor], active: ActiveCaptions, image: Prepared
    ) -> tuple[Tensor, Attended]:
        x = self.with_self_attention(x, attend)
        attended = self.attention(x, active, image)
        seen = attended.vector
        if attended.topics is not None:
            seen = torch.cat([seen, attended.topics], 1)  # prior-knowledge paper, eq. 11
        return self.with_feed_forward(x + self.dropout(self.from_image(seen))), attended


class Memory(NamedTuple):
    pooled: Tensor  # [B, W], which is added to every word
    regions: list[Prepared]  # for each decoder layer


class Transformer(Decoder[Memory]):
    Settings = TransformerSettings

    def __init__(self, settings: TransformerSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width, self.heads = settings.width, settings.heads
        self.embed_region = feature_embedding(sizes.region, width, settings.region_dropout)
        self.embed_pooled = nn.Sequential(
            nn.LayerNorm(sizes.pooled), Dropout(settings.region_dropout), Linear(sizes.pooled, width)
        )
        self.encoder: Any = nn.ModuleList(EncoderLayer(settings) for _ in range(settings.encoder_layers))
        self.encoder_norm = nn.LayerNorm(width)

        self.embed_word = LoopEmbedding(sizes.words, settings.word_width)
        self.widen = nn.Identity() if settings.word_width == width else LoopLinear(settings.word_width, width)
        self.layers: Any = nn.ModuleList(DecoderLayer(settings) for _ in range(settings.decoder_layers))
        self.norm, self.dropout = nn.LayerNorm(width), Dropout(settings.dropout)
        self.to_words = LoopLinear(width, sizes.words)

    def encode(self, images: Images) -> Memory:
        regions = self.embed_region(images.regions)
        visible = None if images.mask is None else images.mask[:, None, None]
        for layer in self.encoder:
            regions = layer.with_self_attention(regions, lambda joined: self._attend(joined, visible))
            regions = layer.with_feed_forward(regions)
        regions = self.encoder_norm(regions).to(matmul_dtype(regions))
        prepared = [layer.attention.prepare(regions, images.mask) for layer in self.layers]
        return Memory(self.embed_pooled(images.pooled), prepared)

    def _attend(self, joined: Tensor, visible: Tensor | None) -> Tensor:
        """Apply self-attention to concatenated queries, keys and values: [B, L, 3 W] -> [B, L, W].

        `visible` is a boolean mask that is true where a query may attend to a key.
        """
        query, key, value = (split_heads(part, self.heads) for part in joined.chunk(3, 2))
        if saves_launches(joined) or not joined.requires_grad:
            return join_heads(F.scaled_dot_product_attention(query, key, value, visible))
        # On a CPU, that kernel's backward pass is ten times slower than matmuls on captions this short.
        scores = query @ key.mT * query.shape[3] ** -0.5
        scores = scores if visible is None else scores.masked_fill(~visible, -torch.inf)
        return join_heads(softmax_over_regions(scores, None) @ value)

    def read(self, words: Tensor) -> Tensor:
        return self.widen(self.embed_word(words))

    def forward(self, memory: Memory, captions: Captions) -> Prediction:
        """Predict all tokens in one pass. Each token gets its own slot, so any attention module works."""

        places = torch.arange(len(captions.batch_sizes), device=captions.inputs.device)
        earlier = places[:, None] >= places

        def attend(joined: Tensor) -> Tensor:
            return captions.packed(self._attend(captions.padded(joined), earlier))

        word = self.read(captions.inputs)
        output, attended = self._decode(memory, captions.words_as_slots(), word, captions.position, attend)
        return Prediction(self.logits(output), output, attended.weights, attended.topics)

    def start(self, memory: Memory, active: ActiveCaptions) -> State:
        """Return an empty key and value cache for each layer, which grows to [N, 2, H, L, W / H]."""
        shape = (len(active), 2, self.heads, 0, self.settings.width // self.heads)
        return (memory.pooled.new_zeros(shape),) * len(self.layers)

    def step(self, memory: Memory, active: ActiveCaptions, word: Tensor, state: State) -> Step:
        caches: list[Tensor] = []

        def attend(joined: Tensor) -> Tensor:
            new = joined.unflatten(1, (3, self.heads, 1, -1))
            caches.append(torch.cat([state[len(caches)], new[:, 1:]], 3))
            keys, values = caches[-1].unbind(1)
            return F.scaled_dot_product_attention(new[:, 0], keys, values).flatten(1)

        position = active.slots.new_full((1,), state[0].shape[3])
        output, attended = self._decode(memory, active, word, position, attend)
        return Step(output, tuple(caches), attended=attended)

    def _decode(
        self,
        memory: Memory,
        active: ActiveCaptions,
        word: Tensor,
        position: Tensor,
        attend: Callable[[Tensor], Tensor],
    ) -> tuple[Tensor, Attended]:
        """Return the last layer's output, and the attention weights and topics averaged over the layers."""
        x = self.dropout(
            word + sinusoids(position, word.shape[1]).to(word.dtype) + active.of_image(memory.pooled)
        )
        by_layer: list[Attended] = []
        for layer, regions in zip(self.layers, memory.regions, strict=True):
            x, attended = layer(x, attend, active, regions)
            by_layer.append(attended)
        topics = [found.topics for found in by_layer if found.topics is not None]
        weights = torch.stack([found.weights for found in by_layer]).mean(0)
        return self.norm(x), Attended(
            by_layer[-1].vector, weights, torch.stack(topics).mean(0) if topics else None
        )

    def logits(self, output: Tensor) -> Tensor:
        return self.to_words(self.dropout(output))


def sinusoids(position: Tensor, width: int) -> Tensor:
    """Return position encodings [N, width]: sines, then cosines, with wavelengths from 2π to 10,000 · 2π."""
    angles = position[:, None] * 10_000 ** -(torch.arange(0, width, 2, device=position.device) / width)
    return torch.cat([angles.sin(), angles.cos()], 1)[:, :width]
