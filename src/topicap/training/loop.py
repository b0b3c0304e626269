"""The one training loop. Seeding, precision, progress, the curve, validation and checkpoints live here."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from topicap.errors import InputError
from topicap.files import write_csv
from topicap.prefetch import prefetch
from topicap.progress import progress_bar
from topicap.training.checkpoint import Position, TrainingState
from topicap.training.task import Curve, Task

log = logging.getLogger(__name__)
CURVE = "curve.csv"
REPORT_EVERY = 25  # steps between looks at the loss, each of which waits for the device


@dataclass(frozen=True)
class Run:
    seed: int
    device: torch.device
    precision: torch.dtype
    checkpoint: Path  # the curve is written beside it
    checkpoint_seconds: float


def train(make_task: Callable[[], Task], run: Run) -> Curve:
    """Train to the last epoch, from the checkpoint if there is one. The task saves its best epoch."""
    torch.manual_seed(run.seed)  # before the weights are drawn
    return _Trainer(make_task(), run).train()


class _Trainer:
    def __init__(self, task: Task, run: Run) -> None:
        self.task, self.run = task, run
        task.module.to(run.device)
        scaler = torch.amp.GradScaler(run.device.type, enabled=run.precision == torch.float16)
        self.state = TrainingState(task.module, task.optimiser(), scaler, run.device)
        self.batches = math.ceil(min(task.examples, task.epoch_examples or math.inf) / task.batch_size)
        self.saved_at = monotonic()

    def train(self) -> Curve:
        task, state = self.task, self.state
        weights = sum(parameter.numel() for parameter in task.module.parameters())
        log.info(f"Training {weights:,} parameters on {task.examples:,} examples in {self.run.precision}.")
        if self.run.checkpoint.exists():
            state.restore(self.run.checkpoint)
            log.info(f"Resuming at epoch {state.position.epoch + 1}, batch {state.position.batch + 1}.")
        elif task.starts_trained:
            self._validate({"epoch": 0})
        done = state.position.epoch * self.batches + state.position.batch
        with progress_bar("training", task.epochs * self.batches, "batch", initial=done) as bar:
            while state.position.epoch < task.epochs:
                rate = task.learning_rate(state.position.epoch, state.position.curve)
                for group in state.optimiser.param_groups:
                    group["lr"] = rate
                self._train_epoch(bar)
                bar.clear()
                self._end_epoch(rate)
        return state.position.curve

    def _train_epoch(self, bar: tqdm) -> None:
        """Batches follow from the seed, the epoch and their number, so a resumed run meets the same ones."""
        task, position, seed = self.task, self.state.position, self.run.seed
        order = np.random.default_rng([seed, position.epoch]).permutation(task.examples)[
            : task.epoch_examples
        ]

        def load(batch: int) -> Any:
            examples = order[batch * task.batch_size : (batch + 1) * task.batch_size].tolist()
            return task.load(examples, np.random.default_rng([seed, position.epoch, batch + 1]))

        task.module.train()
        unread: list[dict[str, Tensor]] = []
        read_at = monotonic()
        for batch in prefetch(load, range(position.batch, self.batches)):
            unread.append(self._step(batch))
            position.batch += 1
            bar.update()
            due = monotonic() - self.saved_at > self.run.checkpoint_seconds
            if due or len(unread) == REPORT_EVERY or position.batch == self.batches:
                self._add_up(unread, monotonic() - read_at)
                bar.set_postfix(
                    epoch=position.epoch + 1, loss=position.sums["loss"] / position.batch, refresh=False
                )
                if due:
                    self._save()
                unread, read_at = [], monotonic()

    def _step(self, batch: Any) -> dict[str, Tensor]:
        task, run, optimiser, scaler = self.task, self.run, self.state.optimiser, self.state.scaler
        with torch.autocast(run.device.type, run.precision, enabled=run.precision != torch.float32):
            losses = task.losses(batch, self.state.position.epoch, run.device)
        optimiser.zero_grad()
        scaler.scale(losses["loss"]).backward()
        if task.clip_value:
            scaler.unscale_(optimiser)
            torch.nn.utils.clip_grad_value_(task.module.parameters(), task.clip_value)
        scaler.step(optimiser)
        scaler.update()
        return {name: value.detach() for name, value in losses.items()}

    def _add_up(self, losses: list[dict[str, Tensor]], seconds: float) -> None:
        sums = self.state.position.sums
        for name in losses[0]:
            sums[name] = sums.get(name, 0.0) + sum(torch.stack([step[name] for step in losses]).tolist())
        sums["seconds"] = sums.get("seconds", 0.0) + seconds
        self._require_finite(math.isfinite(sums["loss"]))

    def _end_epoch(self, rate: float) -> None:
        position = self.state.position
        self._require_finite_weights()
        means = {name: total / self.batches for name, total in position.sums.items()}
        self._validate(
            {"epoch": position.epoch + 1, "learning_rate": rate}
            | means
            | {"seconds": position.sums["seconds"]}
        )
        self.state.position = Position(position.epoch + 1, curve=position.curve)
        self._save()

    def _validate(self, row: dict[str, float]) -> None:
        task, curve = self.task, self.state.position.curve
        task.module.eval()
        with torch.no_grad():
            row = row | task.validate()
        best = all(task.merit(row) >= task.merit(earlier) for earlier in curve)
        if best:
            task.save_best()
        log.info(", ".join(f"{name} {value:.4g}" for name, value in row.items()) + " (best so far)" * best)
        curve.append(row)
        write_csv(self.run.checkpoint.with_name(CURVE), curve)

    def _save(self) -> None:
        self._require_finite_weights()
        self.state.save(self.run.checkpoint)
        self.saved_at = monotonic()

    def _require_finite_weights(self) -> None:
        self._require_finite(all(weights.isfinite().all() for weights in self.task.module.parameters()))

    def _require_finite(self, finite: bool) -> None:
        if not finite:
            raise InputError(
                f"Training diverged in epoch {self.state.position.epoch + 1}: the loss or a weight is not "
                f"finite. {self.run.checkpoint.parent} keeps the last good state. Try a lower learning rate, "
                "or compute.precision fp32."
            )
