"""What the training loop asks of the thing that it trains."""

import math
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
    epoch_examples: int | None = None  # an epoch is a fresh draw of this many; by default, all
    batch_size: int
    epochs: int
    criterion: str  # the validation figure that picks the best epoch
    lower_is_better = False
    starts_trained = False  # if so, the starting weights compete as epoch 0
    clip_value: float | None = None

    def merit(self, row: dict[str, float]) -> float:
        return -row[self.criterion] if self.lower_is_better else row[self.criterion]

    def stalls(self, curve: Curve, patience: int) -> int:
        """How often `patience` epochs in a row have brought no new best."""
        best, waited, stalls = -math.inf, 0, 0
        for merit in map(self.merit, curve):
            best, waited = (merit, 0) if merit > best else (best, waited + 1)
            if waited == patience:
                waited, stalls = 0, stalls + 1
        return stalls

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
