"""Drawing words from a softmax."""

import torch
from torch import Tensor


def draw(logits: Tensor, uniform: Tensor | None = None) -> Tensor:
    """[N, words] -> [N]. `torch.multinomial` would spend a random number on every word of the vocabulary.

    `uniform` [N, 1] gives the random numbers, from 0 up to 1.
    """
    cumulative = logits.float().softmax(1).cumsum_(1)
    total = cumulative[:, -1:]
    uniform = torch.rand_like(total) if uniform is None else uniform
    point = (1 - uniform) * total  # in (0, total], so no word of probability 0 is hit
    return torch.searchsorted(cumulative, point).squeeze(1).clamp_(max=logits.shape[1] - 1)
