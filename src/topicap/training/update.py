"""One optimiser step, with mixed precision and gradient averaging, and the checkpoint of all its state."""

import pickle
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from topicap.io.errors import InputError
from topicap.io.files import atomic, check_format
from topicap.models.kernels.route import has_fused_kernels
from topicap.runtime import workers
from topicap.runtime.devices import computing_in
from topicap.training.curve import Curve
from topicap.training.task import Task

FORMAT = 1  # of checkpoints


@dataclass
class Position:
    """How far training has come. The learning rate and the random seeds are derived from this."""

    epoch: int = 0
    batch: int = 0  # the index of the next batch in the epoch
    sums: dict[str, float] = field(default_factory=dict)  # each loss, summed over the epoch so far
    times: dict[str, float] = field(default_factory=lambda: {"seconds": 0.0, "waiting_seconds": 0.0})
    curve: Curve = field(default_factory=list)


class _Losses(nn.Module):
    """Wraps `Task.losses` as a module's `forward`, which is what DistributedDataParallel calls."""

    def __init__(self, task: Task, device: torch.device) -> None:
        super().__init__()
        self.weights, self.task, self.device = task.module, task, device

    def forward(self, batch: Any, epoch: int) -> dict[str, Tensor]:
        return self.task.losses(batch, epoch, self.device)


class Update:
    """Holds a task's optimiser and gradient scaler. Calling it trains on one batch."""

    def __init__(self, task: Task, device: torch.device, precision: torch.dtype) -> None:
        self.task, self.device, self.precision = task, device, precision
        task.module.to(device)
        self.optimiser = task.optimiser()
        self.scaler = torch.amp.GradScaler(device.type, enabled=precision == torch.float16)
        self.losses: nn.Module = _Losses(task, device)
        if workers.count() > 1:
            self.losses = DistributedDataParallel(self.losses, broadcast_buffers=False)

    def set_learning_rate(self, learning_rate: float) -> None:
        for group in self.optimiser.param_groups:
            group["lr"] = learning_rate

    def __call__(self, batch: Any, epoch: int) -> dict[str, Tensor]:
        """Take one optimiser step, and return the losses. They stay on the device, to avoid a GPU sync."""
        self.optimiser.zero_grad()
        with computing_in(self.precision, self.device):
            losses = self.losses(batch, epoch)
        self.scaler.scale(losses["loss"]).backward()
        if self.task.clip_value:
            self.scaler.unscale_(self.optimiser)
            foreach = has_fused_kernels(losses["loss"])  # on a CPU, `foreach` makes two passes and is slower
            nn.utils.clip_grad_value_(self.task.module.parameters(), self.task.clip_value, foreach)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        return {name: value.detach() for name, value in losses.items()}

    def save_checkpoint(self, path: Path, position: Position) -> None:
        stored = {
            "format": FORMAT,
            "module": self.task.module.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "scaler": self.scaler.state_dict(),
            "position": asdict(position),
        }
        with atomic(path) as scratch, scratch.open("wb") as file:
            try:
                torch.save(stored, file)
            except RuntimeError as error:  # torch wraps the OSError of a full disk in its own error
                raise error.__context__ or error from None

    def load_checkpoint(self, path: Path) -> Position:
        """Restore the weights, the optimiser and the scaler, and return where training stopped.

        The checkpoint may have been written with another device, precision or number of workers.
        """
        try:
            stored = torch.load(path, "cpu", weights_only=True)
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise InputError(f"{path} is damaged ({error}). Delete it to train from the start.") from error
        check_format(path, stored.get("format"), FORMAT)
        self.task.module.load_state_dict(stored["module"])
        self.optimiser.load_state_dict(stored["optimiser"])
        if stored["scaler"]:
            self.scaler.load_state_dict(stored["scaler"])
        return Position(**stored["position"])
