"""The training loop of every model: seeding, progress, validation, logging and checkpoints.

A batch and its random numbers are derived from the seed, the epoch and the batch's index. So on the same
hardware, a resumed run gives exactly the same weights as an uninterrupted one.
"""

import logging
import math
import os
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, time
from typing import Any, NoReturn

import numpy as np
import torch
from tensorboardX import summary
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from torch import Tensor
from tqdm import tqdm

from topicap.io.errors import Diverged, Stopped
from topicap.io.files import write_csv
from topicap.io.progress import progress_bar
from topicap.runtime import workers
from topicap.runtime.devices import computing_in, inference_precision, seed_generators
from topicap.runtime.prefetch import prefetch
from topicap.runtime.signals import deferred_signals
from topicap.training.curve import CURVE, SAVED, TENSORBOARD, Curve, best_epoch, count_plateaus
from topicap.training.task import Evaluation, Task
from topicap.training.update import Position, Update

log = logging.getLogger(__name__)
REPORT_EVERY = 25  # steps between readings of the loss, each of which synchronises with the GPU


@dataclass(frozen=True)
class TrainingSetup:
    seed: int
    device: torch.device
    precision: torch.dtype
    checkpoint: Path  # the curve and TensorBoard's files are written in the same folder
    checkpoint_seconds: float


def train(make_task: Callable[[], Task], setup: TrainingSetup) -> Curve:
    """Train until the last epoch or until early stopping, and return the curve.

    Training resumes from the checkpoint if there is one. The task saves the model of its best epoch.
    """
    with workers.joined(setup.device):
        torch.manual_seed(setup.seed)  # before `make_task` initialises the weights
        return _Trainer(make_task(), setup).train()


def evaluate(model: Evaluation, setup: TrainingSetup) -> None:
    """Validate and save a model that needs no training. Its curve has only epoch 0."""
    model.module.to(setup.device)
    with _tensorboard(setup.checkpoint.parent, first_step=0) as board:
        _validate(model, setup, board, step=0, curve=[], record={"epoch": 0})


class _Trainer:
    def __init__(self, task: Task, setup: TrainingSetup) -> None:
        self.task, self.setup = task, setup
        self.update = Update(task, setup.device, setup.precision)
        self.position = Position()
        self.batches = math.ceil(min(task.examples, task.epoch_examples or math.inf) / task.batch_size)
        self.is_main = workers.rank() == 0  # only this worker validates and writes files
        self.saved_at = monotonic()
        self.board: _TensorBoard | None = None

    @property
    def step(self) -> int:
        """Return the number of optimiser steps taken so far."""
        return self.position.epoch * self.batches + self.position.batch

    def train(self) -> Curve:
        task, checkpoint = self.task, self.setup.checkpoint
        weights = sum(weight.numel() for weight in task.module.parameters() if weight.requires_grad)
        log.info(f"Training {weights:,} parameters on {task.examples:,} examples in {self.setup.precision}.")
        resumes = checkpoint.exists()
        if resumes:
            self.position = self.update.load_checkpoint(checkpoint)
            log.info(f"Resuming after {self.position.batch} batches of epoch {self.position.epoch + 1}.")
        first_step = self.step + 1 if resumes else 0
        with _tensorboard(checkpoint.parent, first_step) if self.is_main else nullcontext() as self.board:
            if task.starts_trained and not resumes:
                self._validate({"epoch": 0})
            self._train_epochs()
        return self.position.curve

    def _train_epochs(self) -> None:
        task = self.task
        with progress_bar("training", self._steps_to_earliest_stop(), "batch", initial=self.step) as bar:
            while self.position.epoch < task.epochs:
                position, bar.total = self.position, self._steps_to_earliest_stop()
                with deferred_signals() as signals:
                    self._train_epoch(bar, signals)
                bar.clear()
                learning_rate = task.learning_rate(position.epoch, position.curve)
                means = {name: total / self.batches for name, total in position.sums.items()}
                self._validate(
                    {"epoch": position.epoch + 1, "learning_rate": learning_rate} | means | position.times
                )
                self.position = Position(position.epoch + 1, curve=position.curve)
                if count_plateaus(task.validation_scores(position.curve), task.patience):
                    log.info(
                        f"Stopping early: {task.patience} epochs have brought no better {task.criterion}."
                    )
                    break

    def _steps_to_earliest_stop(self) -> int:
        """Return the number of steps after which training could first end, for the progress bar."""
        task, curve, epochs = self.task, self.position.curve, self.task.epochs
        if task.patience:
            best = int(best_epoch(curve, task.criterion)["epoch"]) if curve else 1
            epochs = min(epochs, max(best + task.patience, self.position.epoch + 1))
        return epochs * self.batches

    def _train_epoch(self, bar: tqdm, signals: list[int]) -> None:
        """Finish the epoch and save a checkpoint, so that a job killed in validation loses no training."""
        task, position, seed = self.task, self.position, self.setup.seed
        order = np.random.default_rng([seed, position.epoch]).permutation(task.examples)
        order = order[: task.epoch_examples]

        def load(batch: int) -> Any:
            examples = order[batch * task.batch_size : (batch + 1) * task.batch_size].tolist()
            rng = np.random.default_rng([seed, position.epoch, batch + 1])
            return task.load(workers.share(examples), rng)

        task.module.train()
        pending: list[dict[str, Tensor]] = []  # the losses that have not been read from the device yet
        idle_since = monotonic()
        for batch in prefetch(load, range(position.batch, self.batches)):
            position.times["waiting_seconds"] += monotonic() - idle_since
            seed_generators([seed, position.epoch, position.batch, workers.rank()], self.setup.device)
            learning_rate = task.learning_rate(position.epoch, position.curve, self.step)
            self.update.set_learning_rate(learning_rate)
            pending.append(self.update(batch, position.epoch))
            position.batch += 1
            bar.update()
            is_overdue = monotonic() - self.saved_at > self.setup.checkpoint_seconds
            # If any worker has to stop or to checkpoint, all of them do.
            stop, save = workers.add_up([len(signals), is_overdue or position.batch == self.batches])
            if stop or save or len(pending) == REPORT_EVERY:
                self._record_losses(pending, learning_rate)
                pending = []
                mean_loss = position.sums["loss"] / position.batch
                bar.set_postfix(epoch=position.epoch + 1, loss=mean_loss, refresh=False)
            position.times["seconds"] += monotonic() - idle_since
            if stop or save:
                self._save_checkpoint()
            if stop:
                raise Stopped(f"Stopped after {position.batch} batches of epoch {position.epoch + 1}.")
            idle_since = monotonic()

    def _record_losses(self, losses: list[dict[str, Tensor]], learning_rate: float) -> None:
        """Add the recent steps' losses to the epoch's sums and to TensorBoard, and check for divergence."""
        sums, names = self.position.sums, list(losses[0])
        local = {name: torch.stack([step[name] for step in losses]).tolist() for name in names}
        totals = workers.add_up([sum(local[name]) for name in names])
        recent = {name: total / workers.count() for name, total in zip(names, totals, strict=True)}
        for name, total in recent.items():
            sums[name] = sums.get(name, 0.0) + total
        if self.board:
            means = {name: total / len(losses) for name, total in recent.items()}
            self.board.add_scalars(self.step, means | {"learning_rate": learning_rate}, "training")
        if not math.isfinite(sums["loss"]):
            by_step = workers.add_up(local["loss"])
            last = len(by_step) - 1
            first_bad = next((n for n, loss in enumerate(by_step) if not math.isfinite(loss)), last)
            self._raise_diverged("the loss", steps_ago=last - first_bad)

    def _validate(self, record: dict[str, float]) -> None:
        """Validate on the main worker, and append the result to every worker's curve."""
        curve = self.position.curve
        if self.board:
            record = _validate(self.task, self.setup, self.board, self.step, curve, record)
        curve.append(workers.from_first(record))

    def _save_checkpoint(self) -> None:
        if not all(weights.isfinite().all() for weights in self.task.module.parameters()):
            self._raise_diverged("a weight")
        if self.is_main:
            self.update.save_checkpoint(self.setup.checkpoint, self.position)
        self.saved_at = monotonic()

    def _raise_diverged(self, what: str, steps_ago: int = 0) -> NoReturn:
        position, checkpoint = self.position, self.setup.checkpoint
        kept = f" The last good checkpoint is {checkpoint}." if checkpoint.exists() else ""
        raise Diverged(
            f"Training diverged at step {position.batch - steps_ago} of epoch {position.epoch + 1}: {what} "
            f"is not finite.{kept} Try a lower learning rate, or compute.precision fp32."
        )


def _validate(
    model: Evaluation,
    setup: TrainingSetup,
    board: "_TensorBoard",
    step: int,
    curve: Curve,
    record: dict[str, float],
) -> dict[str, float]:
    """Return the epoch's `record` with the validation metrics added, and write it to the curve's file.

    The model is saved if no earlier epoch in `curve` was better.
    """
    uses_bf16 = model.validates_in_bf16 and setup.precision == torch.bfloat16
    precision = inference_precision("bf16" if uses_bf16 else "fp32", setup.device)
    model.module.eval()
    with torch.no_grad(), computing_in(precision, setup.device):
        metrics = model.validate()
    record = record | metrics
    board.add_scalars(step, metrics, "validation")
    if model.samples:
        board.add_text(step, "captions", model.samples)

    *earlier_scores, score = model.validation_scores([*curve, record])
    message = ", ".join(f"{name} {value:.4g}" for name, value in record.items())
    record[SAVED] = int(all(score >= earlier for earlier in earlier_scores))
    if record[SAVED]:
        model.save_best()
        message += " (best so far)"
    log.info(message)
    write_csv(setup.checkpoint.with_name(CURVE), [*curve, record])
    return record


class _TensorBoard:
    """Writes TensorBoard events without a background thread or buffer.

    So a killed job loses no events, and a full disk raises an error in the training loop.
    """

    def __init__(self, file: EventsWriter) -> None:
        self._file = file

    def add_scalars(self, step: int, scalars: Mapping[str, float], group: str) -> None:
        for name, value in scalars.items():
            self.write(step, summary=summary.scalar(f"{group}/{name}", value))

    def add_text(self, step: int, name: str, lines: Sequence[str]) -> None:
        """Log lines of text, indented so that TensorBoard does not render them as Markdown."""
        self.write(step, summary=summary.text(name, textwrap.indent("\n".join(lines), "    ")))

    def write(self, step: int, **content: object) -> None:
        self._file.write_event(Event(wall_time=time(), step=step, **content))
        self._file.flush()


@contextmanager
def _tensorboard(run: Path, first_step: int) -> Iterator[_TensorBoard]:
    """Open a new event file in the run's folder, and close it when the block ends."""
    (run / TENSORBOARD).mkdir(parents=True, exist_ok=True)
    file = EventsWriter(str(run / TENSORBOARD / "events"), f".{os.getpid()}")
    try:
        board = _TensorBoard(file)
        # This event makes TensorBoard discard what an earlier job logged after its last checkpoint.
        board.write(first_step, session_log=SessionLog(status=SessionLog.START))
        yield board
    finally:
        file.close()
