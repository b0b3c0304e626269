"""The interface between the training loop and the model that it trains."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from topicap.training.curve import Curve
from topicap.training.settings import LearningRateSchedule

Batch = TypeVar("Batch")


class Evaluation:
    """A model that can be validated and saved."""

    module: nn.Module  # holds all the weights
    criterion: str  # the validation metric that picks the best epoch
    lower_is_better = False
    validates_in_bf16 = False  # applies only on CPUs that support bf16
    samples: Sequence[str] = ()  # a few outputs of the last validation, for TensorBoard

    def validate(self) -> dict[str, float]:
        """Return the validation metrics, which must include `criterion`."""
        raise NotImplementedError

    def save_best(self) -> None:
        """Save the model. The loop calls this whenever validation is at least as good as before."""
        raise NotImplementedError

    def validation_scores(self, curve: Curve) -> list[float]:
        """Return the criterion of each epoch, negated if necessary so that higher is better."""
        sign = -1 if self.lower_is_better else 1
        return [sign * record[self.criterion] for record in curve]


class Task(Evaluation, Generic[Batch]):
    """A model with its training data and loss.

    A task must keep all its changing state in `module`, because a checkpoint stores nothing else of it.
    """

    examples: int  # the size of the training set
    epoch_examples: int | None = None  # if set, each epoch uses a new random sample of this size
    batch_size: int
    epochs: int
    schedule: LearningRateSchedule
    starts_trained = False  # if true, the initial weights are validated as epoch 0, and may be the best
    clip_value: float | None = None
    patience: int | None = None  # training stops after this many epochs without improvement
    weight_decay = 0.0  # decoupled as in AdamW, and not applied to biases or norms

    def optimiser(self) -> torch.optim.Optimizer:
        """Return Adam or AdamW. The loop sets the learning rate before every step, so none is given here."""
        learned = [weight for weight in self.module.parameters() if weight.requires_grad]
        if not self.weight_decay:
            return torch.optim.Adam(learned, fused=True)
        groups: list[dict[str, Any]] = [
            {"params": [weight for weight in learned if weight.ndim > 1]},
            {"params": [weight for weight in learned if weight.ndim <= 1], "weight_decay": 0.0},
        ]
        return torch.optim.AdamW(groups, weight_decay=self.weight_decay, fused=True)

    def prepare(self) -> None:
        """Build any slow index that the first step needs. A job calls this before it takes the GPU."""

    def learning_rate(self, epoch: int, curve: Curve, step: int | None = None) -> float:
        """Return the schedule's learning rate, given the curve so far. Without `step`, ignore warm-up."""
        return self.schedule.learning_rate(epoch, self.validation_scores(curve), step)

    def load(self, examples: Sequence[int], rng: np.random.Generator) -> Batch:
        """Collate a batch on the CPU. This runs in another thread, so it must use only `rng` for sampling."""
        raise NotImplementedError

    def losses(self, batch: Batch, epoch: int, device: torch.device) -> dict[str, Tensor]:
        """Return the value to minimise under the key `loss`, and any other values to record in the curve."""
        raise NotImplementedError
