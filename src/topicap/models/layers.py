"""Layers that several models share."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from topicap.models.kernels.captions import ActiveCaptions, Captions
from topicap.models.kernels.loop_layers import LoopEmbedding, LoopLinear
from topicap.models.kernels.ops import Dropout, lstm_cell
from topicap.runtime.matmul import Linear


def gate_projection(in_features: int, width: int, bias: bool = False) -> LoopLinear:
    """Return a linear layer from one input to an LSTM's four gates, initialised like `nn.LSTMCell`."""
    layer = LoopLinear(in_features, 4 * width, bias)
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, -(width**-0.5), width**-0.5)
    return layer


class LSTMCell(nn.Module):
    """An LSTM cell that accepts a precomputed term of its gate pre-activations.

    The gates are linear in the input. So inputs that are known before the loop, such as the words and the
    image, go through their own `gate_projection` in one large matmul, and arrive here as `known`.
    """

    def __init__(self, in_features: int, width: int) -> None:
        super().__init__()
        self.gates = gate_projection(in_features + width, width, bias=True)

    def forward(
        self,
        inputs: list[Tensor],
        h: Tensor,
        c: Tensor,
        known: Tensor | None = None,
        active: ActiveCaptions | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return the new `h` and `c`.

        Pass `active` if all `inputs` come from the previous state, so that beams with the same parent share
        the work.
        """
        joined = torch.cat([*inputs, h], 1)
        gates = self.gates(joined) if active is None else active.once_per_state(self.gates, joined)
        return lstm_cell(gates, known, c)


def word_embedding(words: int, width: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(LoopEmbedding(words, width), nn.ReLU(), Dropout(dropout))


def feature_embedding(in_features: int, width: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(Linear(in_features, width), nn.ReLU(), Dropout(dropout))


def mean_region(regions: Tensor, mask: Tensor | None) -> Tensor:
    """Average over the unpadded regions: [B, R, D] -> [B, D]."""
    if mask is None:
        return regions.mean(1)
    return regions.masked_fill(~mask[..., None], 0).sum(1) / mask.sum(1, keepdim=True)


class SentenceEncoder(nn.Module):
    """A GRU that encodes a caption as one vector."""

    def __init__(self, words: int, word_width: int, width: int) -> None:
        super().__init__()
        self.embed_word = nn.Embedding(words, word_width)
        self.gru = nn.GRU(word_width, width)

    def forward(self, captions: Captions, words: Tensor | None = None) -> Tensor:
        """Return the GRU's last state for each slot of the captions' grid.

        If `words` [T] is given, the GRU reads it in place of `captions.targets`.
        """
        embedded = self.embed_word(captions.targets if words is None else words)
        with torch.autocast("cuda", enabled=False):  # cuDNN would use fp16 even where bf16 was asked for
            _, last = self.gru(PackedSequence(embedded, torch.tensor(captions.batch_sizes)))
        return captions.active.to_grid(last[0]).flatten(0, 1)
