"""Matrix products by the fastest of the libraries that torch brings for this CPU.

In fp32 torch calls MKL, which uses AVX-512 only on Intel's CPUs. oneDNN uses it on anyone's. Both libraries
also rearrange a weight before each product, which for a few captions takes about as long as the product.
The choice follows from the kind of CPU and never from a timing, so that a run repeats bit for bit.
"""

from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from topicap.runtime import processor
from topicap.runtime.operators import has_operators

LEAST_PRODUCT = 2**22  # multiplications; below this, oneDNN's own overhead outweighs its speed
LEAST_PADDED = 256  # rows
LEAST_WEIGHT, LEAST_INPUTS = 2**19, 8  # below these, packing a weight costs more than it saves
OPERATORS = {  # private to torch; where one is missing, `F.linear` does that library's work
    "mkl": ("mkl::_mkl_linear", "mkl::_mkl_reorder_linear_weight"),
    "onednn": ("mkldnn::_linear_pointwise", "mkldnn::_reorder_linear_weight"),
}


def library(dtype: torch.dtype) -> Literal["mkl", "onednn"] | None:
    """The library for this CPU's products, or None to leave them to torch."""
    if dtype == torch.float32 and processor.is_intel():
        return "mkl" if torch.backends.mkl.is_available() and has_operators(*OPERATORS["mkl"]) else None
    suits = {torch.float32: processor.has_avx512(), torch.bfloat16: processor.has_bf16()}.get(dtype)
    if suits and torch.backends.mkldnn.is_available() and has_operators(*OPERATORS["onednn"]):
        return "onednn"
    return None


def product_type(operand: Tensor) -> torch.dtype:
    """The type in which autocast, if it is on, would multiply this."""
    device = operand.device.type
    short = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    return torch.get_autocast_dtype(device) if short and operand.dtype != torch.float64 else operand.dtype


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, with its gradients. In bf16, torch calls oneDNN by itself."""
    if (
        weight.is_cpu
        and library(torch.float32) == "onednn"
        and product_type(weight) == torch.float32
        and inputs.ndim > 1
        and inputs.numel() * len(weight) >= LEAST_PRODUCT
    ):
        return _OneDNNLinear.apply(inputs, weight, bias)
    if inputs.ndim == 2 and torch.is_grad_enabled() and (spare := spare_rows(len(inputs), weight)):
        return F.linear(F.pad(inputs.to(torch.bfloat16), (0, 0, 0, spare)), weight, bias)[:-spare]
    return F.linear(inputs, weight, bias)


def spare_rows(rows: int, operand: Tensor) -> int:
    """The rows of zeros that bring a product with all the words of a batch to one of a few sizes.

    In bf16 oneDNN compiles a kernel for each shape, which takes several times as long as the product.
    """
    if rows < LEAST_PADDED or not operand.is_cpu or product_type(operand) != torch.bfloat16:
        return 0
    return -rows % 2 ** (rows.bit_length() - 5)


class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)


def use_fastest_products(network: nn.Module) -> None:
    """Give a network that was built elsewhere this module's `Linear` in place of torch's."""
    for layer in network.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = Linear


class FixedLinear:
    """`linear` without gradients, for a weight that stays the same over many calls, and is packed once."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self.weight, self.bias, self.calls = weight, bias, 0
        self.library = library(weight.dtype) if weight.is_cpu and weight.numel() >= LEAST_WEIGHT else None
        self.packed: Tensor | None = None

    def __call__(self, inputs: Tensor) -> Tensor:
        self.calls += 1
        count = inputs.numel() // inputs.shape[-1]
        if self.packed is None and self.library and self.calls > 1 and count >= LEAST_INPUTS:
            mkl, onednn = torch.ops.mkl, torch.ops.mkldnn
            pack = mkl._mkl_reorder_linear_weight if self.library == "mkl" else onednn._reorder_linear_weight
            self.packed = pack(self.weight.contiguous(), count)
        if self.packed is None or count == 0:
            return linear(inputs, self.weight, self.bias)
        if self.library == "mkl":  # its packed weight serves any number of inputs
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
