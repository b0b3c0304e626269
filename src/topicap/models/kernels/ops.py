"""Faster versions of a few PyTorch operations: recurrent cells, dropout, attention scores and sampling."""

from typing import Any

import torch
from torch import Tensor, nn

from topicap.models.kernels.route import has_fused_kernels, saves_launches, zeros
from topicap.runtime.matmul import has_operators

DROPOUT_LEVELS = 2**16  # the number of values that 16 random bits can take
CACHE_ELEMENTS = 2**18  # a tensor with this many elements fits in a CPU's cache
TOP_GROUPS = 256  # the number of groups into which `top` divides the vocabulary


def lstm_cell(gates: Tensor, more_gates: Tensor | None, c: Tensor) -> tuple[Tensor, Tensor]:
    """Return an LSTM's new `h` and `c`, given gate pre-activations [N, 4 W] of `gates + more_gates`."""
    if has_fused_kernels(gates) and has_operators("aten::_thnn_fused_lstm_cell"):
        more_gates = torch.zeros_like(gates) if more_gates is None else more_gates.to(gates.dtype)
        h, c, _ = torch.ops.aten._thnn_fused_lstm_cell(gates, more_gates, c.to(gates.dtype))
        return h, c
    i, f, g, o = (gates if more_gates is None else gates + more_gates).chunk(4, 1)
    c = torch.addcmul(f.sigmoid() * c, i.sigmoid(), g.tanh())
    return o.sigmoid() * c.tanh(), c


def gru_cell(word_gates: Tensor, state_gates: Tensor, h: Tensor) -> Tensor:
    """Return a GRU's new `h`, given the input's and the state's gate pre-activations, each [N, 3 W]."""
    if has_fused_kernels(h) and has_operators("aten::_thnn_fused_gru_cell"):
        bias = zeros(word_gates.shape[1], word_gates.dtype, word_gates.device)  # the gates have theirs
        return torch.ops.aten._thnn_fused_gru_cell(word_gates, state_gates, h.to(bias.dtype), bias, bias)[0]
    (word_r, word_z, word_n), (r, z, n) = word_gates.chunk(3, 1), state_gates.chunk(3, 1)
    new = torch.addcmul(word_n, (word_r + r).sigmoid(), n).tanh()
    return torch.addcmul(new, (word_z + z).sigmoid(), h - new)


class Dropout(nn.Dropout):
    """Dropout that uses only 16 random bits for each element on a CPU.

    PyTorch's CPU dropout draws a double for each element on one thread, which can take a tenth of a training
    step.
    """

    def forward(self, values: Tensor) -> Tensor:
        if self.training and self.p and has_fused_kernels(values) and has_operators("aten::native_dropout"):
            return torch.native_dropout(values, self.p, True)[0]
        if not (self.training and self.p and values.is_cpu):
            return super().forward(values)
        bits = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: values.numel()].view(values.shape)
        dropped = min(round(self.p * DROPOUT_LEVELS), DROPOUT_LEVELS - 1)
        keep = torch.ge(draws, dropped - DROPOUT_LEVELS // 2, out=values.new_empty(values.shape))
        return values * keep.mul_(DROPOUT_LEVELS / (DROPOUT_LEVELS - dropped))


def additive_scores(keys: Tensor, queries: Tensor, score: nn.Module) -> Tensor:
    """Return score(tanh(key + query)) as [B, K, R], for keys [B, R, A] and queries [B, K, A].

    The intermediate tensor [B, K, R, A] is large. When no gradient is needed, a CPU computes it a few images
    at a time, so that it stays in the cache.
    """
    if torch.is_grad_enabled() or saves_launches(keys):
        return _additive_scores(keys, queries, score)
    images = max(1, CACHE_ELEMENTS // (keys[0].numel() * queries.shape[1]))
    blocks = zip(keys.split(images), queries.split(images), strict=True)
    return torch.cat([_additive_scores(*block, score) for block in blocks])


def _additive_scores(keys: Tensor, queries: Tensor, score: nn.Module) -> Tensor:
    return score((keys[:, None] + queries[:, :, None]).tanh_()).squeeze(3)


def reciprocal_and_ratio(both: Tensor) -> tuple[Tensor, Tensor]:
    """Return 1 / z and x / z, where `both` is z concatenated with x along the last dimension.

    The hand-written backward pass launches about half as many kernels as autograd would.
    """
    return _ReciprocalAndRatio.apply(both)


class _ReciprocalAndRatio(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, both: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(both)
        z, x = both.chunk(2, -1)
        return z.reciprocal(), x / z

    @staticmethod
    def backward(ctx: Any, grad_reciprocal: Tensor, grad_ratio: Tensor) -> Tensor:
        (both,) = ctx.saved_tensors
        grad_both = torch.empty_like(both)
        (z, x), (grad_z, grad_x) = both.chunk(2, -1), grad_both.chunk(2, -1)
        torch.div(grad_ratio, z, out=grad_x)
        over_z = torch.addcmul(grad_reciprocal, grad_ratio, x).div_(z)
        torch.addcdiv(zeros(1, z.dtype, z.device), over_z, z, value=-1, out=grad_z)
        return grad_both


def draw(logits: Tensor, uniform: Tensor | None = None) -> Tensor:
    """Sample one word from the softmax of each caption's logits: [N, words] -> [N].

    This needs one random number for each caption, where `torch.multinomial` needs one for each word of the
    vocabulary. `uniform` [N, 1] may supply those numbers, in [0, 1).
    """
    cumulative = logits.float().softmax(1).cumsum_(1)
    total = cumulative[:, -1:]
    uniform = torch.rand_like(total) if uniform is None else uniform
    point = (1 - uniform) * total  # in (0, total], so no word of probability 0 is hit
    return torch.searchsorted(cumulative, point).squeeze(1).clamp_(max=logits.shape[1] - 1)


def top(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return `scores.topk(count)` for scores [N, words], faster than PyTorch does on a CPU.

    `amax` is vectorised and `topk` is not. So this splits the words into groups, finds the `count` groups
    with the highest maxima, and runs `topk` only on those groups and on the leftover words.
    """
    words = scores.shape[1]
    size = words // TOP_GROUPS
    if saves_launches(scores) or size < 8 or 4 * count > TOP_GROUPS:
        return scores.topk(count)
    groups = scores[:, : size * TOP_GROUPS].unflatten(1, (size, TOP_GROUPS)).amax(1).topk(count).indices
    members = (groups[:, :, None] + TOP_GROUPS * torch.arange(size)).flatten(1)
    candidates = torch.cat([members, torch.arange(size * TOP_GROUPS, words).expand(len(scores), -1)], 1)
    best, places = scores.gather(1, candidates).topk(count)
    return best, candidates.gather(1, places)
