"""AoANet (Huang et al., 2019): attention on attention, in a region refiner and in the decoder.

Attention on attention is a gated linear unit over an attended vector joined with its query.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from topicap.models.attention import Prepared, build_attention, join_heads, split_heads
from topicap.models.decoder import Decoder, Images, Sizes, State, Step
from topicap.models.kernels.captions import ActiveCaptions
from topicap.models.kernels.loop_layers import LoopLinear
from topicap.models.kernels.ops import Dropout
from topicap.models.layers import LSTMCell, feature_embedding, gate_projection, mean_region, word_embedding
from topicap.models.settings import AoANetSettings
from topicap.runtime.matmul import Linear


class RefinerLayer(nn.Module):
    """Pre-norm self-attention over regions, with attention on attention and no feed-forward block."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.query_key_value = Linear(width, 3 * width)
        self.on_attention = nn.Sequential(Dropout(0.3), Linear(2 * width, 2 * width), nn.GLU(), Dropout(0.1))

    def forward(self, regions: Tensor, mask: Tensor | None) -> Tensor:
        normed = self.norm(regions)  # [B, R, W]
        query, key, value = (split_heads(x, self.heads) for x in self.query_key_value(normed).chunk(3, 2))
        visible = None if mask is None else mask[:, None, None]
        attended = F.scaled_dot_product_attention(query, key, value, visible, 0.1 if self.training else 0.0)
        return regions + self.on_attention(torch.cat([join_heads(attended), normed], 2))


class Memory(NamedTuple):
    mean: Tensor  # [B, W], of the refined regions
    regions: Prepared


class AoANet(Decoder[Memory]):
    Settings = AoANetSettings

    def __init__(self, settings: AoANetSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width, dropout = settings.width, settings.dropout
        self.embed_word = word_embedding(sizes.words, settings.word_width, dropout)
        self.embed_region = feature_embedding(sizes.region, width, dropout)
        self.refiner = nn.ModuleList(
            RefinerLayer(width, settings.heads) for _ in range(settings.refiner_layers)
        )
        self.norm = nn.LayerNorm(width)

        # The LSTM reads [word, mean region + previous context]; the word is known in advance.
        self.attention = build_attention(settings)
        self.lstm = LSTMCell(width + self.attention.topics, width)
        self.word_gates = gate_projection(settings.word_width, width)

        self.on_attention = nn.Sequential(LoopLinear(2 * width, 2 * width), nn.GLU())
        self.dropout = Dropout(dropout)
        self.to_words = LoopLinear(width, sizes.words)

    def encode(self, images: Images) -> Memory:
        regions = self.embed_region(images.regions)
        for layer in self.refiner:
            regions = layer(regions, images.mask)
        regions = self.norm(regions)
        return Memory(mean_region(regions, images.mask), self.attention.prepare(regions, images.mask))

    def start(self, memory: Memory, active: ActiveCaptions) -> State:
        widths = [self.settings.width] * 3  # h, c and the context
        if self.attention.topics:
            widths.append(self.attention.topics)
        return tuple(self.to_words.weight.new_zeros(len(active), width) for width in widths)

    def read(self, words: Tensor) -> Tensor:
        return self.word_gates(self.embed_word(words))

    def step(self, memory: Memory, active: ActiveCaptions, word: Tensor, state: State) -> Step:
        h, c, context, *topics = state  # the previous step's topics, if any (prior-knowledge paper, eq. 11)
        h, c = self.lstm([active.of_image(memory.mean) + self.dropout(context), *topics], h, c, known=word)
        attended = self.attention(h, active, memory.regions)
        context = self.on_attention(torch.cat([attended.vector, h], 1))
        return Step(context, (h, c, context, *attended.extra_inputs), h, attended)

    def logits(self, output: Tensor) -> Tensor:
        return self.to_words(self.dropout(output))
