"""`python one_gradient.py OUTPUT DEVICE FOLDER...`: each captioner's gradient on one batch."""

import sys
from pathlib import Path

import numpy as np
import torch

from topicap.pipeline.cache import read_stage
from topicap.pipeline.stages.captioner import CaptionerStage
from topicap.runtime import workers
from topicap.runtime.devices import choose_device
from topicap.training.update import Update


def gradients(folders, device):
    found = []
    for folder in folders:
        torch.manual_seed(0)
        task = read_stage(CaptionerStage, Path(folder)).task(Path(folder, "model"))
        task.clip_value = None
        update = Update(task, device, torch.float32)
        task.module.eval()  # each worker draws its own dropout
        for layer in task.module.modules():
            if isinstance(layer, torch.nn.GRU):
                layer.train()  # for cuDNN's backward pass
        for _ in range(2):  # a weight that gets no gradient shows only in the second step
            update.set_learning_rate(0)
            update(task.load(workers.share(range(7)), np.random.default_rng(0)), 0)
        found.append({n: p.grad.cpu() for n, p in task.module.named_parameters() if p.requires_grad})
    return found


if __name__ == "__main__":
    output, kind, *folders = sys.argv[1:]
    torch.set_num_threads(1)
    with workers.joined(device := choose_device(kind)):
        torch.save(gradients(folders, device), f"{output}{workers.rank()}")
