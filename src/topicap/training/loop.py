"""The one training loop. Seeding, progress, the curve, validation and checkpoints live here.

A batch and its random numbers follow from the seed, the epoch and the batch's number. So a resumed run is
the same run, bit for bit, on the same hardware.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from topicap.io.errors import Diverged, Stopped
from topicap.io.files import write_csv
from topicap.io.progress import progress_bar
from topicap.runtime import workers
from topicap.runtime.devices import computing_in, inference_precision, seed_generators
from topicap.runtime.prefetch import prefetch
from topicap.runtime.signals import deferred_signals
from topicap.training.checkpoint import Position, TrainingState
from topicap.training.curve import CURVE, Curve
from topicap.training.task import Task
from topicap.training.tensorboard import TensorBoard
from topicap.training.update import Update

log = logging.getLogger(__name__)
REPORT_EVERY = 25  # steps between looks at the loss, each of which waits for the device


@dataclass(frozen=True)
class TrainingSetup:
    seed: int
    device: torch.device
    precision: torch.dtype
    checkpoint: Path  # the curve is written beside it
    checkpoint_seconds: float


def train(make_task: Callable[[], Task], setup: TrainingSetup) -> Curve:
    """Train to the last epoch or until patience runs out, from the checkpoint if there is one.

    The task saves its best epoch.
    """
    with workers.joined(setup.device):
        torch.manual_seed(setup.seed)  # before the weights are drawn
        trainer = _Trainer(make_task(), setup)
        try:
            return trainer.train()
        finally:
            if trainer.board:
                trainer.board.close()


class _Trainer:
    def __init__(self, task: Task, setup: TrainingSetup) -> None:
        self.task, self.setup, self.update = task, setup, Update(task, setup.device, setup.precision)
        self.state = TrainingState(task.module, self.update.optimiser, self.update.scaler)
        self.batches = math.ceil(min(task.examples, task.epoch_examples or math.inf) / task.batch_size)
        self.writes = workers.rank() == 0
        self.saved_at = monotonic()
        self.board: TensorBoard | None = None

    @property
    def step(self) -> int:
        """The updates made so far."""
        return self.state.position.epoch * self.batches + self.state.position.batch

    def train(self) -> Curve:
        task, state = self.task, self.state
        weights = sum(weight.numel() for weight in task.module.parameters() if weight.requires_grad)
        log.info(f"Training {weights:,} parameters on {task.examples:,} examples in {self.setup.precision}.")
        if resumes := self.setup.checkpoint.exists():
            state.restore(self.setup.checkpoint)
            log.info(f"Resuming after {state.position.batch} batches of epoch {state.position.epoch + 1}.")
        if self.writes:
            self.board = TensorBoard(self.setup.checkpoint.parent, self.step + resumes)
        if not resumes and (task.starts_trained or not task.epochs):
            self._validate({"epoch": 0})
        with progress_bar("training", task.epochs * self.batches, "batch", initial=self.step) as bar:
            while (position := state.position).epoch < task.epochs:
                rate = task.learning_rate(position.epoch, position.curve)
                with deferred_signals() as signals:
                    self._train_epoch(rate, bar, signals)
                bar.clear()
                means = {name: total / self.batches for name, total in position.sums.items()}
                self._validate({"epoch": position.epoch + 1, "learning_rate": rate} | means | position.times)
                state.position = Position(position.epoch + 1, curve=position.curve)
                if task.stalls(position.curve, task.patience):
                    log.info(
                        f"Stopping early: {task.patience} epochs have brought no better {task.criterion}."
                    )
                    break
        return state.position.curve

    def _train_epoch(self, rate: float, bar: tqdm, signals: list[int]) -> None:
        """It ends with a checkpoint, so a job that is killed while it validates loses no training."""
        task, position, seed = self.task, self.state.position, self.setup.seed
        order = np.random.default_rng([seed, position.epoch]).permutation(task.examples)

        def load(batch: int) -> Any:
            examples = order[: task.epoch_examples][batch * task.batch_size :][: task.batch_size].tolist()
            rng = np.random.default_rng([seed, position.epoch, batch + 1])
            return task.load(workers.share(examples), rng)

        task.module.train()
        unread: list[dict[str, Tensor]] = []
        idle_since = monotonic()
        for batch in prefetch(load, range(position.batch, self.batches)):
            position.times["waiting_seconds"] += monotonic() - idle_since
            seed_generators([seed, position.epoch, position.batch, workers.rank()], self.setup.device)
            now = rate * min(1, (self.step + 1) / max(1, task.warmup_steps))
            self.update.set_rate(now)
            unread.append(self.update(batch, position.epoch))
            position.batch += 1
            bar.update()
            late = monotonic() - self.saved_at > self.setup.checkpoint_seconds
            stop, due = workers.add_up([len(signals), late or position.batch == self.batches])
            if stop or due or len(unread) == REPORT_EVERY:
                self._add_up(unread, now)
                unread, loss = [], position.sums["loss"] / position.batch
                bar.set_postfix(epoch=position.epoch + 1, loss=loss, refresh=False)
            position.times["seconds"] += monotonic() - idle_since
            if stop or due:
                self._save()
            if stop:
                raise Stopped(f"Stopped after {position.batch} batches of epoch {position.epoch + 1}.")
            idle_since = monotonic()

    def _add_up(self, losses: list[dict[str, Tensor]], rate: float) -> None:
        sums, names = self.state.position.sums, list(losses[0])
        own = {name: torch.stack([step[name] for step in losses]).tolist() for name in names}
        totals = workers.add_up([sum(own[name]) for name in names])
        recent = {name: total / workers.count() for name, total in zip(names, totals, strict=True)}
        for name, total in recent.items():
            sums[name] = sums.get(name, 0.0) + total
        if self.board:
            means = {name: total / len(losses) for name, total in recent.items()}
            self.board.add_figures(self.step, means | {"learning_rate": rate}, "training")
        if not math.isfinite(sums["loss"]):
            finite = list(map(math.isfinite, workers.add_up(own["loss"])))
            self._diverged("the loss", steps_ago=len(finite) - 1 - [*finite[:-1], False].index(False))

    def _validate(self, row: dict[str, float]) -> None:
        task, curve = self.task, self.state.position.curve
        if self.writes:
            task.module.eval()
            with torch.no_grad(), computing_in(self._validation_precision(), self.setup.device):
                row = row | (validated := task.validate())
            if self.board:
                self.board.add_figures(self.step, validated, "validation")
                if task.samples:
                    self.board.add_lines(self.step, "captions", task.samples)
            best = all(task.merit(row) >= task.merit(earlier) for earlier in curve)
            if best:
                task.save_best()
            figures = ", ".join(f"{name} {value:.4g}" for name, value in row.items())
            log.info(figures + " (best so far)" * best)
            write_csv(self.setup.checkpoint.with_name(CURVE), [*curve, row])
        curve.append(workers.from_first(row))

    def _validation_precision(self) -> torch.dtype:
        short = self.task.validates_in_bf16 and self.setup.precision == torch.bfloat16
        return inference_precision("bf16" if short else "fp32", self.setup.device)

    def _save(self) -> None:
        if not all(weights.isfinite().all() for weights in self.task.module.parameters()):
            self._diverged("a weight")
        if self.writes:
            self.state.save(self.setup.checkpoint)
        self.saved_at = monotonic()

    def _diverged(self, what: str, steps_ago: int = 0) -> NoReturn:
        position, checkpoint = self.state.position, self.setup.checkpoint
        kept = f" The last good checkpoint is {checkpoint}." if checkpoint.exists() else ""
        raise Diverged(
            f"Training diverged at step {position.batch - steps_ago} of epoch {position.epoch + 1}: {what} "
            f"is not finite.{kept} Try a lower learning rate, or compute.precision fp32."
        )
