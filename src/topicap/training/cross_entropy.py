"""Training a captioner on the true captions, with scheduled sampling and label smoothing."""

from pathlib import Path

import torch
from torch import Tensor

from topicap.inference.captioner import Captioner
from topicap.training.captioning import Batch, CaptionData, CaptionTask
from topicap.training.curve import Curve
from topicap.training.priors import Priors
from topicap.training.settings import CrossEntropySettings
from topicap.training.word_loss import word_loss


class CrossEntropy(CaptionTask[CrossEntropySettings]):
    def __init__(
        self,
        captioner: Captioner,
        data: CaptionData,
        priors: Priors,
        folder: Path,
        settings: CrossEntropySettings,
    ) -> None:
        super().__init__(captioner, data, priors, folder, settings)
        self.warmup_steps, self.weight_decay = settings.warmup_steps, settings.weight_decay

    def learning_rate(self, epoch: int, curve: Curve) -> float:
        return self.settings.rate(epoch)

    def losses(self, batch: Batch, epoch: int, device: torch.device) -> dict[str, Tensor]:
        decoder, (_, images, captions, topics) = self.captioner.decoder, batch.to(device)
        prediction = decoder.predict(decoder.encode(images), captions, self.settings.sampling(epoch))
        own = word_loss(prediction.logits, captions, self.settings.label_smoothing)
        return self.priors(own, prediction, captions, topics, epoch)
