"""Training the topic classifier."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from topicap.models.classifier import TopicClassifier
from topicap.models.stored import save_model
from topicap.training.settings import ClassifierSettings
from topicap.training.task import Task


class Labelled(NamedTuple):
    pooled: Tensor  # [images, P]
    labels: Tensor  # [images, topics], 0 or 1


class Classifying(Task[Labelled]):
    """The task of training the topic classifier. One example is an image."""

    criterion = "val_loss"
    lower_is_better = True

    def __init__(self, train: Labelled, val: Labelled, settings: ClassifierSettings, folder: Path) -> None:
        self.sizes: dict = {"pooled": train.pooled.shape[1], "topics": train.labels.shape[1]}
        self.sizes |= {"widths": settings.widths, "dropout": settings.dropout}
        self.module = classifier = TopicClassifier(**self.sizes)
        classifier.calibrate(*train)
        self.train, self.val, self.settings, self.folder = train, val, settings, folder
        self.examples, self.epochs = len(train.pooled), settings.epochs
        self.batch_size, self.schedule = settings.batch_images, settings.schedule

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.module.parameters(), momentum=self.settings.momentum)

    def load(self, examples: Sequence[int], rng: np.random.Generator) -> Labelled:
        return Labelled(self.train.pooled[list(examples)], self.train.labels[list(examples)])

    def losses(self, batch: Labelled, epoch: int, device: torch.device) -> dict[str, Tensor]:
        logits = self.module(batch.pooled.to(device))
        return {"loss": F.binary_cross_entropy_with_logits(logits, batch.labels.to(device))}

    def validate(self) -> dict[str, float]:
        return {"val_loss": self.losses(self.val, 0, next(self.module.parameters()).device)["loss"].item()}

    def save_best(self) -> None:
        save_model(self.folder, self.module, {"sizes": self.sizes})
