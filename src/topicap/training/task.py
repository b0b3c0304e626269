"""What the training loop asks of the thing that it trains."""

from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

Batch = TypeVar("Batch")
Curve = list[dict[str, float]]  # a row for each finished epoch


class Task(Generic[Batch]):
    """A task keeps no state of its own outside `module`, so the loop's checkpoint is complete."""

    module: nn.Module  # everything that has weights
    examples: int
    batch_size: int
    epochs: int
    criterion: str  # the validation figure that picks the best epoch; higher is better
    clip_value: float | None = None

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam([p for p in self.module.parameters() if p.requires_grad], fused=True)

    def learning_rate(self, epoch: int, curve: Curve) -> float:
        """Epochs count from 0."""
        raise NotImplementedError

    def load(self, examples: Sequence[int], rng: np.random.Generator) -> Batch:
        """Gather a batch on the host. It runs in another thread, so it draws from `rng` alone."""
        raise NotImplementedError

    def losses(self, batch: Batch, epoch: int, device: torch.device) -> dict[str, Tensor]:
        """`loss` is minimised. Every entry's mean over the epoch goes into the curve."""
        raise NotImplementedError

    def validate(self) -> dict[str, float]:
        raise NotImplementedError

    def save_best(self) -> None:
        raise NotImplementedError
