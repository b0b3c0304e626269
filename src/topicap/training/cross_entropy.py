"""Training a captioner on the true captions, with scheduled sampling and label smoothing."""

import torch
from torch import Tensor

from topicap.training.captioning import Batch, CaptionTask
from topicap.training.settings import CrossEntropySettings
from topicap.training.task import Curve
from topicap.training.word_loss import word_loss

MOST_SAMPLING = 0.25  # scheduled sampling stops rising here, where the papers' schedules end


class CrossEntropy(CaptionTask[CrossEntropySettings]):
    def learning_rate(self, epoch: int, curve: Curve) -> float:
        return self.settings.learning_rate * self.settings.decay ** (epoch // self.settings.decay_every)

    def sampling(self, epoch: int) -> float:
        return min(self.settings.sampling_step * (epoch // self.settings.sampling_every), MOST_SAMPLING)

    def losses(self, batch: Batch, epoch: int, device: torch.device) -> dict[str, Tensor]:
        decoder, (_, images, captions, topics) = self.captioner.decoder, batch.to(device)
        prediction = decoder.predict(decoder.encode(images), captions, self.sampling(epoch))
        own = word_loss(prediction.logits, captions, self.settings.label_smoothing)
        return self.priors(own, prediction, captions, topics, epoch)
