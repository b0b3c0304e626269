"""Parts that several decoders share."""

import torch
from torch import Tensor, nn

from topicap.models.kernels.active import ActiveCaptions
from topicap.models.kernels.cells import lstm_cell
from topicap.models.kernels.dropout import Dropout
from topicap.models.kernels.loop_layers import LoopEmbedding, LoopLinear
from topicap.runtime.products import Linear


def gate_projection(in_features: int, width: int, bias: bool = False) -> LoopLinear:
    """Some columns of an LSTM's gate matrix, drawn as `nn.LSTMCell` draws them."""
    layer = LoopLinear(in_features, 4 * width, bias)
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, -(width**-0.5), width**-0.5)
    return layer


class LSTMCell(nn.Module):
    """An LSTM cell that takes part of its gates ready-made.

    The gates are linear in the input. What is known before the loop, such as the words and the image, goes
    through a `gate_projection` of its own there, in one large product, and arrives here as `known`.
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
        """Give `active` where the inputs are parts of the previous state."""
        joined = torch.cat([*inputs, h], 1)
        gates = self.gates(joined) if active is None else active.once_per_state(self.gates, joined)
        return lstm_cell(gates, known, c)


def word_embedding(words: int, width: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(LoopEmbedding(words, width), nn.ReLU(), Dropout(dropout))


def feature_embedding(in_features: int, width: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(Linear(in_features, width), nn.ReLU(), Dropout(dropout))


def mean_region(regions: Tensor, mask: Tensor | None) -> Tensor:
    """[B, R, D] -> [B, D], over the real regions."""
    if mask is None:
        return regions.mean(1)
    return regions.masked_fill(~mask[..., None], 0).sum(1) / mask.sum(1, keepdim=True)
