"""The whole state of a training run, and the rolling file that holds it."""

import pickle
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import nn

from topicap.io.errors import InputError
from topicap.io.files import atomic, check_format
from topicap.training.curve import Curve

FORMAT = 1


@dataclass
class Position:
    epoch: int = 0
    batch: int = 0  # the next one of that epoch
    sums: dict[str, float] = field(default_factory=dict)  # of the epoch's losses so far
    times: dict[str, float] = field(default_factory=lambda: {"seconds": 0.0, "waiting_seconds": 0.0})
    curve: Curve = field(default_factory=list)


@dataclass
class TrainingState:
    module: nn.Module
    optimiser: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    position: Position = field(default_factory=Position)

    def save(self, path: Path) -> None:
        stored = {
            "format": FORMAT,
            "module": self.module.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "scaler": self.scaler.state_dict(),
            "position": asdict(self.position),
        }
        with atomic(path) as scratch, scratch.open("wb") as file:
            try:
                torch.save(stored, file)
            except RuntimeError as error:  # torch's writer hides a full disk behind an error of its own
                raise error.__context__ or error from None

    def restore(self, path: Path) -> None:
        """The checkpoint may come from another device, precision or number of workers."""
        try:
            stored = torch.load(path, "cpu", weights_only=True)
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise InputError(f"{path} is damaged ({error}). Delete it to train from the start.") from error
        check_format(path, stored.get("format"), FORMAT)
        self.module.load_state_dict(stored["module"])
        self.optimiser.load_state_dict(stored["optimiser"])
        if stored["scaler"]:
            self.scaler.load_state_dict(stored["scaler"])
        self.position = Position(**stored["position"])
