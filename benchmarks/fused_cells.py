"""What torch's fused recurrent kernels compute, for a CPU that stands in for a GPU. torch has them for CUDA.

Each forward kernel also returns a workspace, which autograd hands to its backward kernel.
"""

from collections.abc import Callable

import torch
from torch import Tensor


def _lstm(first: Tensor, second: Tensor, c: Tensor) -> tuple[Tensor, ...]:
    assert first.dtype == second.dtype == c.dtype and first.shape == second.shape
    i, f, g, o = (first + second).chunk(4, 1)
    i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    new_c = f * c + i * g
    return o * new_c.tanh(), new_c, torch.cat([i, f, g, o], 1)


def _lstm_backward(
    to_h: Tensor | None, to_c: Tensor | None, c: Tensor, new_c: Tensor, workspace: Tensor, _: bool
) -> tuple[Tensor | None, ...]:
    i, f, g, o = workspace.chunk(4, 1)
    to_h, to_c = (torch.zeros_like(c) if given is None else given for given in (to_h, to_c))
    squashed = new_c.tanh()
    to_c = to_c + to_h * o * (1 - squashed**2)
    to_gates = [to_c * g * i * (1 - i), to_c * c * f * (1 - f), to_c * i * (1 - g**2)]
    return torch.cat([*to_gates, to_h * squashed * o * (1 - o)], 1), to_c * f, None


def _gru(first: Tensor, second: Tensor, h: Tensor, *biases: Tensor) -> tuple[Tensor, ...]:
    assert first.dtype == second.dtype == h.dtype and first.shape == second.shape
    if biases:
        first, second = first + biases[0], second + biases[1]
    width = h.shape[1]
    r, z = (first + second)[:, : 2 * width].sigmoid().chunk(2, 1)
    from_h = second[:, 2 * width :]
    new = (first[:, 2 * width :] + r * from_h).tanh()
    return new + z * (h - new), torch.cat([r, z, new, h, from_h], 1)


def _gru_backward(to_h: Tensor, workspace: Tensor, has_biases: bool) -> tuple[Tensor | None, ...]:
    r, z, new, h, from_h = workspace.chunk(5, 1)
    to_new = to_h * (1 - z) * (1 - new**2)
    shared = [to_new * from_h * r * (1 - r), to_h * (h - new) * z * (1 - z)]
    to_gates = torch.cat([*shared, to_new], 1), torch.cat([*shared, to_new * r], 1)
    return *to_gates, to_h * z, *(gates.sum(0) if has_biases else None for gates in to_gates)


FUSED_CELLS: dict[str, Callable[..., object]] = {
    "_thnn_fused_lstm_cell": _lstm,
    "_thnn_fused_lstm_cell_backward_impl": _lstm_backward,
    "_thnn_fused_gru_cell": _gru,
    "_thnn_fused_gru_cell_backward": _gru_backward,
}
