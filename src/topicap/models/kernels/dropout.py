"""Dropout that spends 16 random bits on an entry."""

import torch
from torch import Tensor, nn

from topicap.models.kernels.route import has_fused_kernels
from topicap.runtime.operators import has_operators

LEVELS = 2**16


class Dropout(nn.Dropout):
    """On a CPU, torch draws a double for each entry on one thread, which can cost a tenth of a step."""

    def forward(self, values: Tensor) -> Tensor:
        if self.training and self.p and has_fused_kernels(values) and has_operators("aten::native_dropout"):
            return torch.native_dropout(values, self.p, True)[0]
        if not (self.training and self.p and values.is_cpu):
            return super().forward(values)
        bits = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: values.numel()].view(values.shape)
        dropped = min(round(self.p * LEVELS), LEVELS - 1)
        keep = torch.ge(draws, dropped - LEVELS // 2, out=values.new_empty(values.shape))
        return values * keep.mul_(LEVELS / (LEVELS - dropped))
