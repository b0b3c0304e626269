"""The multi-label topic classifier of the guided-attention paper (section 2.2)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


class TopicClassifier(nn.Module):
    """An MLP on the pooled feature, which it standardises so that one learning rate suits any backbone."""

    mean: Tensor
    scale: Tensor

    def __init__(self, pooled: int, topics: int, widths: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(pooled))
        self.register_buffer("scale", torch.ones(()))
        self.hidden = nn.Sequential()
        for in_features, out_features in pairwise([pooled, *widths]):
            layer = nn.Linear(in_features, out_features)
            nn.init.kaiming_normal_(layer.weight)
            self.hidden.extend([layer, nn.ReLU(), nn.Dropout(dropout)])
        self.to_topics = nn.Linear([pooled, *widths][-1], topics)

    @torch.no_grad()
    def calibrate(self, pooled: Tensor, labels: Tensor) -> None:
        """Set the input's mean and scale, and each topic's output bias, from the training split."""
        self.mean.copy_(pooled.mean(0))
        self.scale.copy_((pooled - self.mean).square().mean().sqrt().clamp(min=1e-6))
        self.to_topics.bias.copy_(labels.mean(0).logit(eps=1e-4))

    def forward(self, pooled: Tensor) -> Tensor:
        """Return topic logits [B, topics] for pooled features [B, P]."""
        return self.to_topics(self.hidden((pooled - self.mean) / self.scale))
