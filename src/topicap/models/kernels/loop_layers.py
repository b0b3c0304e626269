"""Layers for use inside a loop over time, whose weight gradient is computed once, after the loop.

Autograd would form a full-sized weight gradient at every step, from a few captions, and add them all up.
Inside `step_loop`, these layers only note each step's input and output gradient, and then make one large
product of them all. They also cast and pack their weight once for all steps. Outside it they are plain
layers. `LoopMatrix` does the same for a tensor that every step multiplies by, such as an image's keys.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from topicap.runtime.products import FixedLinear, Linear, linear, product_type, spare_rows


class _Operation(ABC):
    """What each step does with some fixed operands, and its gradients."""

    def __init__(self, operands: Sequence[Tensor]) -> None:
        self.notes: list[tuple[Tensor, Tensor]] = []  # each step's input and output gradient
        self.wants_gradients = torch.is_grad_enabled() and any(x.requires_grad for x in operands)

    def cast(self, inputs: Tensor) -> Tensor:
        return inputs

    @abstractmethod
    def forward(self, inputs: Tensor) -> Tensor: ...

    def input_gradient(self, gradient: Tensor) -> Tensor | None:
        return None

    @abstractmethod
    def operand_gradients(self, inputs: Tensor, gradient: Tensor) -> tuple[Tensor, ...]:
        """From the inputs and output gradients of all steps, joined."""


class _Tape:
    def __init__(self, kind: type[_Operation], operands: Sequence[Tensor]) -> None:
        self.operation = kind(operands)
        # Every step takes the ticket as an input, so autograd reaches its maker after all of them.
        wanted = self.operation.wants_gradients
        self.ticket = _AfterTheLoop.apply(self.operation, *operands) if wanted else None

    def __call__(self, inputs: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return _Step.apply(inputs, self.ticket, self.operation)
        return self.operation.forward(self.operation.cast(inputs))


class _LinearProduct(_Operation):
    def __init__(self, operands: Sequence[Tensor]) -> None:
        super().__init__(operands)
        weight, *bias = (operand.detach().to(product_type(operand)) for operand in operands)
        self.product = FixedLinear(weight, *bias)

    def cast(self, inputs: Tensor) -> Tensor:
        return inputs.to(self.product.weight.dtype)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.product(inputs)

    def input_gradient(self, gradient: Tensor) -> Tensor:
        self.product.packed = None  # the forward pass is over, so its memory can go
        return linear(gradient, self.product.weight.T)  # to pack the transpose would cost more than it saves

    def operand_gradients(self, inputs: Tensor, gradient: Tensor) -> tuple[Tensor, ...]:
        weight = linear(gradient.T, inputs.T)
        return (weight,) if self.product.bias is None else (weight, gradient.sum(0))


class _Lookup(_Operation):
    def __init__(self, operands: Sequence[Tensor]) -> None:
        super().__init__(operands)
        self.table = operands[0].detach()

    def forward(self, inputs: Tensor) -> Tensor:
        return F.embedding(inputs, self.table)

    def operand_gradients(self, inputs: Tensor, gradient: Tensor) -> tuple[Tensor, ...]:
        return (gradient.new_zeros(self.table.shape).index_add_(0, inputs, gradient),)


class _MatrixProduct(_Operation):
    def __init__(self, operands: Sequence[Tensor]) -> None:
        super().__init__(operands)
        self.values = operands[0].detach()

    def cast(self, inputs: Tensor) -> Tensor:
        return inputs.to(self.values.dtype)

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs @ self.values.mT

    def input_gradient(self, gradient: Tensor) -> Tensor:
        return gradient @ self.values

    def operand_gradients(self, inputs: Tensor, gradient: Tensor) -> tuple[Tensor, ...]:
        return (gradient.mT @ inputs,)


class LoopLayer(nn.Module):
    operation: type[_Operation]
    tape: _Tape | None = None

    def forward(self, inputs: Tensor) -> Tensor:
        return (self.tape or super().forward)(inputs)


class LoopLinear(LoopLayer, Linear):
    """For inputs of shape [N, in_features]."""

    operation = _LinearProduct


class LoopEmbedding(LoopLayer, nn.Embedding):
    """For inputs of shape [N]."""

    operation = _Lookup


class LoopMatrix:
    """Matrices [..., out, in] that every step uses: `matrix(x)` is `x @ values.mT`, for x [..., N, in]."""

    def __init__(self, values: Tensor) -> None:
        self.values = values.to(product_type(values))
        self.tape = _Tape(_MatrixProduct, [self.values])

    def __call__(self, inputs: Tensor) -> Tensor:
        return self.tape(inputs)


@contextmanager
def step_loop(model: nn.Module) -> Iterator[None]:
    """Wrap a loop over time in this. The backward pass may come after the block."""
    layers = [m for m in model.modules() if isinstance(m, LoopLayer) and m.tape is None]
    for layer in layers:
        layer.tape = _Tape(layer.operation, list(layer.parameters()))
    try:
        yield
    finally:
        for layer in layers:
            layer.tape = None


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, ticket: Tensor | None, operation: _Operation) -> Tensor:
        ctx.save_for_backward(inputs := operation.cast(inputs))
        ctx.operation = operation
        return operation.forward(inputs)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.operation.wants_gradients:
            ctx.operation.notes.append((ctx.saved_tensors[0].detach(), gradient))
        return ctx.operation.input_gradient(gradient) if ctx.needs_input_grad[0] else None, None, None


class _AfterTheLoop(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, operation: _Operation, *operands: Tensor) -> Tensor:
        ctx.operation = operation
        ctx.set_materialize_grads(False)
        return operands[0].new_empty(0)

    @staticmethod
    def backward(ctx: Any, _: None) -> tuple[Tensor | None, ...]:
        notes, ctx.operation.notes = ctx.operation.notes, []
        captions = max(notes[0][0].ndim - 2, 0)  # the dimension along which the steps are joined
        if not captions and (spare := spare_rows(sum(len(own) for own, _ in notes), notes[0][1])):
            notes.append(tuple(part.new_zeros(spare, *part.shape[1:]) for part in notes[0]))
        columns = zip(*notes, strict=True)
        inputs, gradients = (torch.cat(column, captions) if notes[1:] else column[0] for column in columns)
        return None, *ctx.operation.operand_gradients(inputs, gradients)
