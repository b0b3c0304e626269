"""The few largest of many scores."""

import torch
from torch import Tensor

from topicap.models.kernels.route import saves_launches

GROUPS = 256


def top(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`scores.topk(count)` for scores [N, words].

    On a CPU, `topk` looks at one score at a time, and `amax` at a whole vector. The best scores lie in the
    groups with the best maxima, so only those groups are searched, with the words that fill no group.
    """
    words = scores.shape[1]
    size = words // GROUPS
    if saves_launches(scores) or size < 8 or 4 * count > GROUPS:
        return scores.topk(count)
    groups = scores[:, : size * GROUPS].unflatten(1, (size, GROUPS)).amax(1).topk(count).indices
    members = (groups[:, :, None] + GROUPS * torch.arange(size)).flatten(1)
    candidates = torch.cat([members, torch.arange(size * GROUPS, words).expand(len(scores), -1)], 1)
    best, places = scores.gather(1, candidates).topk(count)
    return best, candidates.gather(1, places)
