"""The arithmetic of recurrent cells, after their matrix products. On a GPU, each is one kernel."""

import torch
from torch import Tensor

from topicap.models.kernels.route import has_fused_kernels, zeros
from topicap.runtime.operators import has_operators


def lstm_cell(gates: Tensor, more_gates: Tensor | None, c: Tensor) -> tuple[Tensor, Tensor]:
    """The new h and c, from gates [N, 4 W] that come as one term or as two."""
    if has_fused_kernels(gates) and has_operators("aten::_thnn_fused_lstm_cell"):
        more_gates = torch.zeros_like(gates) if more_gates is None else more_gates.to(gates.dtype)
        h, c, _ = torch.ops.aten._thnn_fused_lstm_cell(gates, more_gates, c.to(gates.dtype))
        return h, c
    i, f, g, o = (gates if more_gates is None else gates + more_gates).chunk(4, 1)
    c = torch.addcmul(f.sigmoid() * c, i.sigmoid(), g.tanh())
    return o.sigmoid() * c.tanh(), c


def gru_cell(word_gates: Tensor, state_gates: Tensor, h: Tensor) -> Tensor:
    """The new h, from the two terms [N, 3 W] of the gates."""
    if has_fused_kernels(h) and has_operators("aten::_thnn_fused_gru_cell"):
        bias = zeros(word_gates.shape[1], word_gates.dtype, word_gates.device)  # the gates have theirs
        return torch.ops.aten._thnn_fused_gru_cell(word_gates, state_gates, h.to(bias.dtype), bias, bias)[0]
    (word_r, word_z, word_n), (r, z, n) = word_gates.chunk(3, 1), state_gates.chunk(3, 1)
    new = torch.addcmul(word_n, (word_r + r).sigmoid(), n).tanh()
    return torch.addcmul(new, (word_z + z).sigmoid(), h - new)
