"""Self-critical sequence training (Rennie et al., 2017): policy gradient on CIDEr-D."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from topicap.captioner import Captioner
from topicap.data.vocabulary import END
from topicap.decoding import forbid, greedy, sample
from topicap.metrics.cider import CiderD
from topicap.models.captions import Captions
from topicap.settings.schema import SelfCriticalSettings
from topicap.training.captioning import Batch, CaptionData, CaptionTask
from topicap.training.priors import Priors
from topicap.training.task import Curve
from topicap.training.teacher_forcing import logits_of, teacher_force


class SelfCritical(CaptionTask):
    """Captions are sampled without a graph, then one teacher-forced pass gives their gradient.

    Dropout is off, so that this pass differentiates exactly the policy that drew them.
    """

    starts_trained = True

    def __init__(
        self,
        captioner: Captioner,
        data: CaptionData,
        priors: Priors,
        folder: Path,
        settings: SelfCriticalSettings,
    ) -> None:
        super().__init__(captioner, data, priors, folder)
        self.settings = settings
        self.epochs, self.batch_size, self.clip_value = (
            settings.epochs,
            settings.batch_images,
            settings.clip_value,
        )
        # The end token counts as a word; otherwise it pays to stop on "with a". Words that the model cannot
        # say keep their spelling, so that they stay distinct.
        number = captioner.vocabulary.numbers
        self.reward = CiderD(
            [[[*(number.get(w, w) for w in words), END] for words in i.tokens] for i in data.train]
        )

    def learning_rate(self, epoch: int, curve: Curve) -> float:
        patience = self.settings.halve_after
        return self.settings.learning_rate * 0.5 ** (self.stalls(curve, patience) if patience else 0)

    def losses(self, batch: Batch, epoch: int, device: torch.device) -> dict[str, Tensor]:
        decoder, (examples, images, true_captions, topics) = self.captioner.decoder.eval(), batch.to(device)
        memory, count = decoder.encode(images), self.settings.samples
        samples = self._as_written(sample(decoder, memory, len(images), count, self.captioner.max_words))
        rewards = self.reward.score(samples, np.repeat(examples, count).tolist()).reshape(-1, count)
        advantages = torch.from_numpy(rewards - self._baseline(rewards, memory, examples))

        captions = Captions.pack([samples[at : at + count] for at in range(0, len(samples), count)]).to(
            device
        )
        logits = logits_of(decoder, teacher_force(decoder, memory, captions))
        forbid(logits[: captions.alive[0]], position=0)
        forbid(logits, position=1)
        surprise = F.cross_entropy(logits, captions.targets, reduction="none")  # -log p of each sampled word
        own = (captions.rows.from_grid(advantages.to(surprise))[captions.row] * surprise).mean()

        steps = teacher_force(decoder, memory, true_captions) if self.priors.in_use else []
        return self.priors(own, steps, true_captions, topics, epoch) | {
            "reward": torch.tensor(rewards.mean())
        }

    def _baseline(self, rewards: np.ndarray, memory: Any, examples: Sequence[int]) -> np.ndarray:
        if self.settings.baseline == "mean":  # of the image's other samples
            return (rewards.sum(1, keepdims=True) - rewards) / (rewards.shape[1] - 1)
        best = greedy(self.captioner.decoder, memory, len(examples), self.captioner.max_words)
        return self.reward.score(self._as_written(best), examples)[:, None]

    def _as_written(self, captions: list[list[int]]) -> list[list[int]]:
        """With the end token, except where the length limit came first."""
        return [[*words, END][: self.captioner.max_words] for words in captions]
