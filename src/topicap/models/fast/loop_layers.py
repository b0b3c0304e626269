"""Layers for use inside a loop over time, whose weight gradient is computed once, after the loop.

Autograd would form a full-sized weight gradient at every step, from a few captions, and add them all up.
Inside `one_gradient_product`, these layers only note each step's input and output gradient, and then
make one large product of them all. Outside it they are the plain torch layers. `LoopMatrix` does the same
for a tensor that every step multiplies by, such as an image's keys.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Notes = list[tuple[Tensor, Tensor]]  # each step's input and output gradient
Gradients = Callable[[Tensor, Tensor], tuple[Tensor, ...]]  # from all of them, joined, to the operands'


@dataclass(frozen=True)
class _Tape:
    ticket: Tensor  # every step takes it as an input, so autograd reaches its maker after all of them
    operands: list[Tensor]  # detached, and cast once for all steps
    notes: Notes

    @classmethod
    def start(cls, operands: list[Tensor], dtype: torch.dtype, gradients: Gradients) -> "_Tape":
        notes = Notes()
        ticket = _AfterTheLoop.apply(gradients, notes, *operands)
        return cls(ticket, [operand.detach().to(dtype) for operand in operands], notes)


class LoopLayer(nn.Module):
    tape: _Tape | None = None

    def forward(self, inputs: Tensor) -> Tensor:
        if self.tape is None or not torch.is_grad_enabled():
            return self.compute(inputs, *self.parameters())
        return _Step.apply(inputs, self.tape.ticket, self.compute, self.tape)

    def compute(self, inputs: Tensor, *parameters: Tensor) -> Tensor:
        raise NotImplementedError

    def parameter_gradients(self, inputs: Tensor, gradient: Tensor) -> tuple[Tensor, ...]:
        raise NotImplementedError


class LoopLinear(LoopLayer, nn.Linear):
    """For inputs of shape [N, in_features]."""

    def compute(self, inputs: Tensor, *parameters: Tensor) -> Tensor:
        return F.linear(inputs, *parameters)

    def parameter_gradients(self, inputs: Tensor, gradient: Tensor) -> tuple[Tensor, ...]:
        weight = gradient.T @ inputs.to(gradient.dtype)
        return (weight,) if self.bias is None else (weight, gradient.sum(0))


class LoopEmbedding(LoopLayer, nn.Embedding):
    """For inputs of shape [N]."""

    def compute(self, inputs: Tensor, *parameters: Tensor) -> Tensor:
        return F.embedding(inputs, parameters[0])

    def parameter_gradients(self, inputs: Tensor, gradient: Tensor) -> tuple[Tensor, ...]:
        return (gradient.new_zeros(self.weight.shape).index_add_(0, inputs, gradient),)


class LoopMatrix:
    """Matrices [..., out, in] that every step uses: `matrix(x)` is `x @ values.mT`, for x [..., N, in]."""

    def __init__(self, values: Tensor) -> None:
        self.values, self.tape = values.to(_product_type(values)), None
        if values.requires_grad and torch.is_grad_enabled():
            self.tape = _Tape.start([values], self.values.dtype, self._gradient)

    def __call__(self, inputs: Tensor) -> Tensor:
        if self.tape is None or not torch.is_grad_enabled():
            return self._product(inputs, self.values)
        return _Step.apply(inputs, self.tape.ticket, self._product, self.tape)

    @staticmethod
    def _product(inputs: Tensor, values: Tensor) -> Tensor:
        return inputs @ values.mT

    @staticmethod
    def _gradient(inputs: Tensor, gradient: Tensor) -> tuple[Tensor, ...]:
        return (gradient.mT @ inputs.to(gradient.dtype),)


def _product_type(operand: Tensor) -> torch.dtype:
    device = operand.device.type
    short = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    return torch.get_autocast_dtype(device) if short else operand.dtype


@contextmanager
def one_gradient_product(model: nn.Module) -> Iterator[None]:
    """Wrap a forward pass in this. The backward pass may come after the block."""
    layers = [m for m in model.modules() if isinstance(m, LoopLayer) and m.tape is None]
    for layer in layers:
        parameters: list[Tensor] = list(layer.parameters())
        if torch.is_grad_enabled() and all(parameter.requires_grad for parameter in parameters):
            dtype = _product_type(parameters[0]) if isinstance(layer, nn.Linear) else parameters[0].dtype
            layer.tape = _Tape.start(parameters, dtype, layer.parameter_gradients)
    try:
        yield
    finally:
        for layer in layers:
            layer.tape = None


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, ticket: Tensor, compute: Callable[..., Tensor], tape: _Tape
    ) -> Tensor:
        ctx.save_for_backward(inputs)
        ctx.tape = tape
        return compute(inputs, *tape.operands)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        ctx.tape.notes.append((ctx.saved_tensors[0].detach(), gradient))
        to_inputs = gradient @ ctx.tape.operands[0] if ctx.needs_input_grad[0] else None
        return to_inputs, gradient.new_empty(0), None, None


class _AfterTheLoop(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradients: Gradients, notes: Notes, *operands: Tensor) -> Tensor:
        ctx.gradients, ctx.notes = gradients, notes
        return operands[0].new_empty(0)

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor | None, ...]:
        dim = max(ctx.notes[0][0].ndim - 2, 0)
        inputs, gradients = (torch.cat(column, dim) for column in zip(*ctx.notes, strict=True))
        ctx.notes.clear()
        return None, None, *ctx.gradients(inputs, gradients)
