"""The scores of additive attention, which pass through a large table."""

import torch
from torch import Tensor, nn

from topicap.models.kernels.route import saves_launches

BLOCK = 2**18  # numbers of the table that fit a CPU's cache


def additive_scores(keys: Tensor, queries: Tensor, score: nn.Module) -> Tensor:
    """score(tanh(key + query)) as [B, K, R], for keys [B, R, A] and queries [B, K, A].

    Where no gradient needs the table [B, K, R, A], a CPU works through it a few images at a time.
    """
    if torch.is_grad_enabled() or saves_launches(keys):
        return _scores(keys, queries, score)
    images = max(1, BLOCK // (keys[0].numel() * queries.shape[1]))
    blocks = zip(keys.split(images), queries.split(images), strict=True)
    return torch.cat([_scores(*block, score) for block in blocks])


def _scores(keys: Tensor, queries: Tensor, score: nn.Module) -> Tensor:
    return score((keys[:, None] + queries[:, :, None]).tanh_()).squeeze(3)
