"""Drawing words from a softmax."""

import torch
from torch import Tensor


def draw(logits: Tensor) -> Tensor:
    """[N, words] -> [N]. `torch.multinomial` would spend a random number on every word of the vocabulary."""
    cumulative = logits.float().softmax(1).cumsum_(1)
    total = cumulative[:, -1:]
    point = (1 - torch.rand_like(total)) * total  # in (0, total], so no word of probability 0 is hit
    return torch.searchsorted(cumulative, point).squeeze(1).clamp_(max=logits.shape[1] - 1)
