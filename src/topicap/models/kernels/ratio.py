"""A quotient and its denominator's reciprocal, with about half the kernels that autograd would launch."""

from typing import Any

import torch
from torch import Tensor

from topicap.models.kernels.route import zeros


def reciprocal_and_ratio(both: Tensor) -> tuple[Tensor, Tensor]:
    """1 / z and x / z, where `both` is z joined with x along the last dimension."""
    return _ReciprocalAndRatio.apply(both)


class _ReciprocalAndRatio(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, both: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(both)
        z, x = both.chunk(2, -1)
        return z.reciprocal(), x / z

    @staticmethod
    def backward(ctx: Any, to_reciprocal: Tensor, to_ratio: Tensor) -> Tensor:
        (both,) = ctx.saved_tensors
        to_both = torch.empty_like(both)
        (z, x), (to_z, to_x) = both.chunk(2, -1), to_both.chunk(2, -1)
        torch.div(to_ratio, z, out=to_x)
        over_z = torch.addcmul(to_reciprocal, to_ratio, x).div_(z)
        torch.addcdiv(zeros(1, z.dtype, z.device), over_z, z, value=-1, out=to_z)
        return to_both
