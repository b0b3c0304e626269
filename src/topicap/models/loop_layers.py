"""Layers for use inside a loop over time, whose weight gradient is computed once, after the loop.

Autograd would form a full-sized weight gradient at every step, from a few rows, and add them all up.
Inside `one_gradient_product`, these layers only note each step's input and output gradient, and then
make one large product of them all. Outside it they are the plain torch layers.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Notes = list[tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class _Tape:
    ticket: Tensor  # every step takes it as an input, so autograd reaches its maker after all of them
    parameters: list[Tensor]  # detached
    notes: Notes


class LoopLayer(nn.Module):
    tape: _Tape | None = None

    def forward(self, inputs: Tensor) -> Tensor:
        if self.tape is None or not torch.is_grad_enabled():
            return self.compute(inputs, *self.parameters())
        return _Step.apply(inputs, self.tape.ticket, self, self.tape)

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


@contextmanager
def one_gradient_product(model: nn.Module) -> Iterator[None]:
    """Wrap a forward pass in this. The backward pass may come after the block."""
    layers = [m for m in model.modules() if isinstance(m, LoopLayer) and m.tape is None]
    for layer in layers:
        parameters, notes = list(layer.parameters()), Notes()
        if torch.is_grad_enabled() and all(parameter.requires_grad for parameter in parameters):
            device = parameters[0].device.type
            short = isinstance(layer, nn.Linear) and torch.is_autocast_enabled(device)
            dtype = torch.get_autocast_dtype(device) if short else parameters[0].dtype
            ticket = _AfterTheLoop.apply(layer, notes, *parameters)
            layer.tape = _Tape(ticket, [parameter.detach().to(dtype) for parameter in parameters], notes)
    try:
        yield
    finally:
        for layer in layers:
            layer.tape = None


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, ticket: Tensor, layer: LoopLayer, tape: _Tape) -> Tensor:
        ctx.save_for_backward(inputs)
        ctx.tape = tape
        return layer.compute(inputs, *tape.parameters)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        ctx.tape.notes.append((ctx.saved_tensors[0].detach(), gradient))
        to_inputs = gradient @ ctx.tape.parameters[0] if ctx.needs_input_grad[0] else None
        return to_inputs, gradient.new_empty(0), None, None


class _AfterTheLoop(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: LoopLayer, notes: Notes, *parameters: Tensor) -> Tensor:
        ctx.layer, ctx.notes = layer, notes
        return parameters[0].new_empty(0)

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor | None, ...]:
        inputs, gradients = (torch.cat(column) for column in zip(*ctx.notes, strict=True))
        ctx.notes.clear()
        return None, None, *ctx.layer.parameter_gradients(inputs, gradients)
