"""One update of a task's weights: precision, gradients across workers, clipping and the optimiser."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from topicap.models.kernels.route import has_fused_kernels
from topicap.runtime import workers
from topicap.runtime.devices import computing_in
from topicap.training.task import Task


class _Losses(nn.Module):
    """A task as the module that DistributedDataParallel wants to call."""

    def __init__(self, task: Task, device: torch.device) -> None:
        super().__init__()
        self.weights, self.task, self.device = task.module, task, device

    def forward(self, batch: Any, epoch: int) -> dict[str, Tensor]:
        return self.task.losses(batch, epoch, self.device)


class Update:
    def __init__(self, task: Task, device: torch.device, precision: torch.dtype) -> None:
        self.task, self.device, self.precision = task, device, precision
        task.module.to(device)
        self.optimiser = task.optimiser()
        self.scaler = torch.amp.GradScaler(device.type, enabled=precision == torch.float16)
        self.losses: nn.Module = _Losses(task, device)
        if workers.count() > 1:
            self.losses = DistributedDataParallel(self.losses, broadcast_buffers=False)

    def set_rate(self, rate: float) -> None:
        for group in self.optimiser.param_groups:
            group["lr"] = rate

    def __call__(self, batch: Any, epoch: int) -> dict[str, Tensor]:
        """The batch's losses, still on the device: reading them would wait for it."""
        self.optimiser.zero_grad()
        with computing_in(self.precision, self.device):
            losses = self.losses(batch, epoch)
        self.scaler.scale(losses["loss"]).backward()
        if self.task.clip_value:
            self.scaler.unscale_(self.optimiser)
            fewer_launches = has_fused_kernels(losses["loss"])  # elsewhere it is two passes in place of one
            nn.utils.clip_grad_value_(self.task.module.parameters(), self.task.clip_value, fewer_launches)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        return {name: value.detach() for name, value in losses.items()}
