"""Self-critical sequence training (Rennie et al., 2017): policy gradient on CIDEr-D."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from topicap.inference.search import sample
from topicap.metrics.cider import CiderD
from topicap.runtime.devices import send
from topicap.runtime.workers import weighted
from topicap.training.captioning import Batch, CaptionTask
from topicap.training.settings import SelfCriticalSettings


class SelfCritical(CaptionTask[SelfCriticalSettings]):
    """Dropout is off, so the policy that is rewarded is the one that will write the test captions."""

    starts_trained = True

    @cached_property
    def reward(self) -> CiderD:
        """The end token counts as a word; otherwise it pays to stop on "with a"."""
        tokenizer = self.captioner.tokenizer
        return CiderD([list(map(tokenizer.reference, tokenizer.captions_of(i))) for i in self.data.train])

    def losses(self, batch: Batch, epoch: int, device: torch.device) -> dict[str, Tensor]:
        decoder, (examples, images, true_captions) = self.captioner.decoder.eval(), batch.to(device)
        for layer in decoder.modules():
            if isinstance(layer, nn.RNNBase) and not layer.dropout:
                layer.train()  # in a user's decoder: cuDNN has no backward pass in eval mode
        memory, count = decoder.encode(images), self.settings.samples
        with_greedy = self.settings.baseline == "greedy"
        tokenizer, max_words = self.captioner.tokenizer, self.captioner.max_words
        drawn = sample(decoder, tokenizer, memory, len(images), count, max_words, with_greedy)
        samples = self._as_written(drawn.captions)
        rewards, baselines = self._rewards(samples, drawn.greedy, examples)
        advantages = send(torch.from_numpy(rewards - baselines).flatten().float(), device)
        words = sum(map(len, samples))
        own = weighted((advantages * drawn.negative_log_prob).sum() / words, words)

        reward = weighted(torch.tensor(rewards.mean()), len(examples))
        if not self.objective.has_terms:
            return {"loss": own, "reward": reward}
        prediction = decoder.predict(memory, true_captions)
        return self.objective(own, prediction, true_captions, epoch) | {"reward": reward}

    def _rewards(
        self, samples: list[list[int]], best: list[list[int]], examples: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """[images, samples], and the baselines to take from them."""
        count, images = self.settings.samples, np.repeat(examples, self.settings.samples).tolist()
        if self.settings.baseline == "mean":  # of the image's other samples
            rewards = self.reward.score(samples, images).reshape(-1, count)
            return rewards, (rewards.sum(1, keepdims=True) - rewards) / (count - 1)
        scores = self.reward.score(samples + self._as_written(best), [*images, *examples])
        return scores[: len(samples)].reshape(-1, count), scores[len(samples) :, None]

    def _as_written(self, captions: list[list[int]]) -> list[list[int]]:
        """With the end token, except where the length limit came first."""
        return [[*words, self.captioner.tokenizer.end][: self.captioner.max_words] for words in captions]
