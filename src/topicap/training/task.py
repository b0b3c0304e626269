"""What the training loop asks of the thing that it trains."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from topicap.training.curve import Curve, stalls

Batch = TypeVar("Batch")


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
    patience: int | None = None  # training stops after this many epochs with no new best
    warmup_steps = 0  # over these first updates, the rate rises in a line from nothing
    weight_decay = 0.0  # decoupled, as in AdamW, and of matrices alone
    validates_in_bf16 = False  # where the CPU has it
    samples: Sequence[str] = ()  # of what the last validation wrote, for TensorBoard

    def merit(self, row: dict[str, float]) -> float:
        return -row[self.criterion] if self.lower_is_better else row[self.criterion]

    def stalls(self, curve: Curve, patience: int | None) -> int:
        return stalls(map(self.merit, curve), patience)

    def optimiser(self) -> torch.optim.Optimizer:
        learned = [weight for weight in self.module.parameters() if weight.requires_grad]
        if not self.weight_decay:
            return torch.optim.Adam(learned, fused=True)
        matrices, others = [w for w in learned if w.ndim > 1], [w for w in learned if w.ndim <= 1]
        groups: list[dict[str, Any]] = [{"params": matrices}, {"params": others, "weight_decay": 0.0}]
        return torch.optim.AdamW(groups, weight_decay=self.weight_decay, fused=True)

    def prepare(self) -> None:
        """Build any slow index that the first step needs. A job calls this before it takes the GPU."""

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
