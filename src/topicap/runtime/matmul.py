"""Linear layers that use the fastest of torch's matmul libraries for this CPU.

In fp32 torch calls MKL, which uses AVX-512 only on Intel's CPUs. oneDNN uses it on anyone's. Both libraries
also repack the weight before each matmul, which for a small batch takes about as long as the matmul.
The choice follows from the kind of CPU and never from a timing, so that a run repeats bit for bit.

The libraries are reached through private operators, which any release or build of torch may leave out.
Code that calls one asks `has_operators` first, and otherwise uses public operators.
"""

from functools import cache
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from topicap.runtime import processor

MIN_MULTIPLICATIONS = 2**22  # below this, oneDNN's own overhead outweighs its speed
MIN_PADDED_BATCH = 256  # smaller batches are not padded
MIN_PACKED_WEIGHT, MIN_PACKED_BATCH = 2**19, 8  # below these, packing a weight costs more than it saves
OPERATORS = {  # private to torch; where one is missing, `F.linear` does that library's work
    "mkl": ("mkl::_mkl_linear", "mkl::_mkl_reorder_linear_weight"),
    "onednn": ("mkldnn::_linear_pointwise", "mkldnn::_reorder_linear_weight"),
}


def library(dtype: torch.dtype) -> Literal["mkl", "onednn"] | None:
    """Return the matmul library to use on this CPU, or None to use torch's default."""
    if dtype == torch.float32 and processor.is_intel():
        return "mkl" if torch.backends.mkl.is_available() and has_operators(*OPERATORS["mkl"]) else None
    is_supported = {torch.float32: processor.has_avx512(), torch.bfloat16: processor.has_bf16()}.get(dtype)
    if is_supported and torch.backends.mkldnn.is_available() and has_operators(*OPERATORS["onednn"]):
        return "onednn"
    return None


def matmul_dtype(operand: Tensor) -> torch.dtype:
    """Return the dtype in which a matmul with this tensor would run, taking autocast into account."""
    device = operand.device.type
    is_autocast = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    if is_autocast and operand.dtype != torch.float64:
        return torch.get_autocast_dtype(device)
    return operand.dtype


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return the same values and gradients as `F.linear`, faster on some CPUs."""
    if (
        weight.is_cpu
        and library(torch.float32) == "onednn"
        and matmul_dtype(weight) == torch.float32
        and inputs.ndim > 1
        and inputs.numel() * len(weight) >= MIN_MULTIPLICATIONS
    ):
        return _OneDNNLinear.apply(inputs, weight, bias)
    if inputs.ndim == 2 and torch.is_grad_enabled():  # In bf16, torch calls oneDNN by itself.
        padding = spare_rows(len(inputs), weight)
        if padding:
            padded = F.pad(inputs.to(torch.bfloat16), (0, 0, 0, padding))
            return F.linear(padded, weight, bias)[:-padding]
    return F.linear(inputs, weight, bias)


def spare_rows(rows: int, operand: Tensor) -> int:
    """Return how many zero vectors to append to a batch of this size, to round it up by at most 1/16.

    In bf16 oneDNN compiles a kernel for each shape, which takes several times as long as the matmul.
    The number of words differs in every batch, so rounding it lets oneDNN reuse its kernels.
    """
    if rows < MIN_PADDED_BATCH or not operand.is_cpu or matmul_dtype(operand) != torch.bfloat16:
        return 0
    return -rows % 2 ** (rows.bit_length() - 5)


class Linear(nn.Linear):
    """An `nn.Linear` that calls this module's `linear`."""

    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)


def use_fastest_matmul(network: nn.Module) -> None:
    """Replace each `nn.Linear` in a network from another library with this module's `Linear`, in place."""
    for layer in network.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = Linear


class FixedLinear:
    """A linear layer without gradients, which packs its weight once and reuses it over many calls."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self.weight, self.bias, self.calls = weight, bias, 0
        self.library = (
            library(weight.dtype) if weight.is_cpu and weight.numel() >= MIN_PACKED_WEIGHT else None
        )
        self.packed: Tensor | None = None

    def __call__(self, inputs: Tensor) -> Tensor:
        self.calls += 1
        count = inputs.numel() // inputs.shape[-1]
        if self.packed is None and self.library and self.calls > 1 and count >= MIN_PACKED_BATCH:
            mkl, onednn = torch.ops.mkl, torch.ops.mkldnn
            pack = mkl._mkl_reorder_linear_weight if self.library == "mkl" else onednn._reorder_linear_weight
            self.packed = pack(self.weight.contiguous(), count)
        if self.packed is None or count == 0:
            return linear(inputs, self.weight, self.bias)
        if self.library == "mkl":  # MKL's packed weight works for any batch size
            return torch.ops.mkl._mkl_linear(inputs, self.packed, self.weight, self.bias, count)
        return _onednn(inputs, self.packed, self.bias)


def _onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


class _OneDNNLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return _onednn(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        for_inputs, for_weight, for_bias = ctx.needs_input_grad
        flat = gradient.flatten(0, -2)
        return (
            _onednn(gradient, weight.T) if for_inputs else None,
            _onednn(flat.T, inputs.flatten(0, -2).T) if for_weight else None,
            flat.sum(0) if for_bias else None,
        )


@cache
def has_operators(*names: str) -> bool:
    """Return whether torch has all of these operators, each named as in `mkl::_mkl_linear`."""
    places = (name.split("::") for name in names)
    return all(hasattr(getattr(torch.ops, namespace), operator) for namespace, operator in places)
