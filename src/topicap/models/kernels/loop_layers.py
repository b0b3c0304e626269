"""Layers for use inside a loop over time steps, which compute their weight gradient once, after the loop.

Autograd would compute a full-sized weight gradient at every step, from a few captions, and add them all up.
Inside `step_loop`, these layers only record each step's input and output gradient, and then do one large
matmul. They also cast and pack their weight once for all steps. Outside `step_loop` they are ordinary layers.
`LoopMatrix` does the same for a tensor that every step multiplies by, such as an image's keys.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from topicap.runtime.matmul import FixedLinear, Linear, linear, matmul_dtype, spare_rows


class _Operation(ABC):
    """An operation whose operands (such as a weight and a bias) are the same at every time step."""

    def __init__(self, operands: Sequence[Tensor]) -> None:
        self.recorded: list[tuple[Tensor, Tensor]] = []  # each step's input and output gradient
        self.wants_gradients = torch.is_grad_enabled() and any(x.requires_grad for x in operands)

    def cast(self, inputs: Tensor) -> Tensor:
        return inputs

    @abstractmethod
    def forward(self, inputs: Tensor) -> Tensor: ...

    def input_gradient(self, gradient: Tensor) -> Tensor | None:
        return None

    @abstractmethod
    def operand_gradients(self, inputs: Tensor, gradient: Tensor) -> tuple[Tensor, ...]:
        """Return the operands' gradients, given the concatenated inputs and output gradients of all steps."""


class _Tape:
    """Runs an operation at each time step, and defers the gradients of its operands until after the loop."""

    def __init__(self, kind: type[_Operation], operands: Sequence[Tensor]) -> None:
        self.operation = kind(operands)
        # Every step takes this empty tensor as an input, so `_AfterTheLoop.backward` runs after all steps.
        wanted = self.operation.wants_gradients
        self.dependency = _AfterTheLoop.apply(self.operation, *operands) if wanted else None

    def __call__(self, inputs: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return _Step.apply(inputs, self.dependency, self.operation)
        return self.operation.forward(self.operation.cast(inputs))


class _LinearOperation(_Operation):
    def __init__(self, operands: Sequence[Tensor]) -> None:
        super().__init__(operands)
        weight, *bias = (operand.detach().to(matmul_dtype(operand)) for operand in operands)
        self.matmul = FixedLinear(weight, *bias)

    def cast(self, inputs: Tensor) -> Tensor:
        return inputs.to(self.matmul.weight.dtype)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.matmul(inputs)

    def input_gradient(self, gradient: Tensor) -> Tensor:
        self.matmul.packed = None  # the forward pass is over, so free the packed weight
        return linear(gradient, self.matmul.weight.T)  # packing the transpose would cost more than it saves

    def operand_gradients(self, inputs: Tensor, gradient: Tensor) -> tuple[Tensor, ...]:
        weight = linear(gradient.T, inputs.T)
        return (weight,) if self.matmul.bias is None else (weight, gradient.sum(0))


class _EmbeddingOperation(_Operation):
    def __init__(self, operands: Sequence[Tensor]) -> None:
        super().__init__(operands)
        self.table = operands[0].detach()

    def forward(self, inputs: Tensor) -> Tensor:
        return F.embedding(inputs, self.table)

    def operand_gradients(self, inputs: Tensor, gradient: Tensor) -> tuple[Tensor, ...]:
        return (gradient.new_zeros(self.table.shape).index_add_(0, inputs, gradient),)


class _MatmulOperation(_Operation):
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
    """A mixin that makes a layer defer its weight gradient while it is inside `step_loop`."""

    operation: type[_Operation]
    tape: _Tape | None = None

    def forward(self, inputs: Tensor) -> Tensor:
        return (self.tape or super().forward)(inputs)


class LoopLinear(LoopLayer, Linear):
    """A linear layer with a deferred weight gradient. Inputs must have shape [N, in_features]."""

    operation = _LinearOperation


class LoopEmbedding(LoopLayer, nn.Embedding):
    """An embedding with a deferred weight gradient. Inputs must have shape [N]."""

    operation = _EmbeddingOperation


class LoopMatrix:
    """Matrices [..., out, in] that every step uses: `matrix(x)` is `x @ values.mT`, for x [..., N, in]."""

    def __init__(self, values: Tensor) -> None:
        self.values = values.to(matmul_dtype(values))
        self.tape = _Tape(_MatmulOperation, [self.values])

    def __call__(self, inputs: Tensor) -> Tensor:
        return self.tape(inputs)


@contextmanager
def step_loop(model: nn.Module) -> Iterator[None]:
    """Defer the weight gradients of the model's loop layers. Wrap a loop over time steps in this.

    The backward pass may run after the `with` block has ended.
    """
    layers = [m for m in model.modules() if isinstance(m, LoopLayer) and m.tape is None]
    for layer in layers:
        layer.tape = _Tape(layer.operation, list(layer.parameters()))
    try:
        yield
    finally:
        for layer in layers:
            layer.tape = None


class _Step(torch.autograd.Function):
    """One time step. The backward pass returns the input's gradient, and records what the weights need."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, dependency: Tensor | None, operation: _Operation) -> Tensor:
        inputs = operation.cast(inputs)
        ctx.save_for_backward(inputs)
        ctx.operation = operation
        return operation.forward(inputs)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.operation.wants_gradients:
            ctx.operation.recorded.append((ctx.saved_tensors[0].detach(), gradient))
        return ctx.operation.input_gradient(gradient) if ctx.needs_input_grad[0] else None, None, None


class _AfterTheLoop(torch.autograd.Function):
    """The autograd node that computes the operands' gradients from what all steps have recorded."""

    @staticmethod
    def forward(ctx: Any, operation: _Operation, *operands: Tensor) -> Tensor:
        ctx.operation = operation
        ctx.set_materialize_grads(False)
        return operands[0].new_empty(0)

    @staticmethod
    def backward(ctx: Any, _: None) -> tuple[Tensor | None, ...]:
        recorded, ctx.operation.recorded = ctx.operation.recorded, []
        first_inputs, first_gradient = recorded[0]
        dim = max(first_inputs.ndim - 2, 0)  # the dimension along which the steps are concatenated
        if dim == 0:  # pad with zeros to a size at which the matmul is faster
            padding = spare_rows(sum(len(inputs) for inputs, _ in recorded), first_gradient)
            if padding:
                recorded.append(tuple(part.new_zeros(padding, *part.shape[1:]) for part in recorded[0]))
        columns = zip(*recorded, strict=True)
        inputs, gradients = (torch.cat(column, dim) if len(column) > 1 else column[0] for column in columns)
        return None, *ctx.operation.operand_gradients(inputs, gradients)
