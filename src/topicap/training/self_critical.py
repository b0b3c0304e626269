"""Self-critical sequence training (Rennie et al., 2017): policy gradient with metrics as the reward."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from topicap.data.stored import Example
from topicap.inference.search import sample
from topicap.metrics.cider import CiderD
from topicap.metrics.metric import Metric, checked_scores
from topicap.metrics.scoring import metric_class
from topicap.metrics.words import scored_words
from topicap.runtime.devices import send
from topicap.runtime.user_code import user_errors
from topicap.runtime.workers import weighted
from topicap.text.tokenizers import Tokenizer
from topicap.training.captioning import Batch, CaptionTask
from topicap.training.settings import SelfCriticalSettings


class Reward:
    """A weighted sum of metrics for captions of the training images.

    The metrics are not multiplied by their `scale`, so a CIDEr of 110 in the table is a reward of 1.1.
    """

    def __init__(self, weights: Mapping[str, float], tokenizer: Tokenizer, images: Sequence[Example]) -> None:
        self._tokenizer, self._images = tokenizer, images

        # CIDEr needs the document frequencies of the whole training set, so its references are indexed once.
        # It compares token ids and counts the end token as a word. Otherwise the model would learn to stop
        # in mid-phrase, as in "a dog with a".
        self._cider_weight, self._cider = weights.get("cider", 0.0), None
        if self._cider_weight:
            references = [list(map(tokenizer.reference, tokenizer.captions_of(image))) for image in images]
            self._cider = CiderD(references)

        with user_errors():
            self._others = [(metric_class(name)(), weights[name]) for name in weights if name != "cider"]

    def score(self, captions: Sequence[Sequence[int]], images: Sequence[int]) -> np.ndarray:
        """Return the reward of each caption, given as token ids. `images[i]` is the index of its image."""
        rewards = np.zeros(len(captions))
        if self._cider:
            rewards += self._cider_weight * self._cider.score(captions, images)
        if self._others:
            end = self._tokenizer.end
            texts = [self._tokenizer.decode(token for token in ids if token != end) for ids in captions]
            references = [self._images[image].texts for image in images]
            for metric, weight in self._others:
                rewards += weight * np.array(self._score_text(metric, texts, references))
        return rewards

    def _score_text(self, metric: Metric, captions: list[str], references: list[list[str]]) -> list[float]:
        if metric.tokenized:
            captions = [self._tokenize(caption) for caption in captions]
            references = [[self._tokenize(text) for text in texts] for texts in references]
        return checked_scores(metric, captions, references)

    def _tokenize(self, text: str) -> str:
        return " ".join(scored_words(text, self._images[0].language))


class SelfCritical(CaptionTask[SelfCriticalSettings]):
    """Training that samples captions, and makes those more likely whose reward beats a baseline.

    Dropout is off, so the model that is rewarded is the same one that will write the test captions.
    """

    starts_trained = True

    @cached_property
    def reward(self) -> Reward:
        return Reward(self.settings.reward, self.captioner.tokenizer, self.data.train)

    def prepare(self) -> None:
        _ = self.reward

    def losses(self, batch: Batch, epoch: int, device: torch.device) -> dict[str, Tensor]:
        decoder = self.captioner.decoder.eval()
        examples, images, true_captions = batch.to(device)
        for layer in decoder.modules():
            if isinstance(layer, nn.RNNBase) and not layer.dropout:
                layer.train()  # a user's decoder may use cuDNN's RNNs, which have no backward in eval mode
        memory, count = decoder.encode(images), self.settings.samples
        with_greedy = self.settings.baseline == "greedy"
        tokenizer, max_words = self.captioner.tokenizer, self.captioner.max_words
        drawn = sample(decoder, tokenizer, memory, len(images), count, max_words, with_greedy)
        samples = self._with_end_token(drawn.captions)
        rewards, baselines = self._rewards(samples, drawn.greedy, examples)
        advantages = send(torch.from_numpy(rewards - baselines).flatten().float(), device)
        words = sum(map(len, samples))
        policy_loss = weighted((advantages * drawn.negative_log_prob).sum() / words, words)

        reward = weighted(torch.tensor(rewards.mean()), len(examples))
        if not self.objective.has_terms:
            return {"loss": policy_loss, "reward": reward}
        prediction = decoder.predict(memory, true_captions)
        return self.objective(policy_loss, prediction, true_captions, epoch) | {"reward": reward}

    def _rewards(
        self, samples: list[list[int]], greedy: list[list[int]], examples: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the samples' rewards [images, samples], and the baselines to subtract from them."""
        count, images = self.settings.samples, np.repeat(examples, self.settings.samples).tolist()
        if self.settings.baseline == "mean":  # the mean reward of the image's other samples
            rewards = self.reward.score(samples, images).reshape(-1, count)
            return rewards, (rewards.sum(1, keepdims=True) - rewards) / (count - 1)
        scores = self.reward.score(samples + self._with_end_token(greedy), [*images, *examples])
        return scores[: len(samples)].reshape(-1, count), scores[len(samples) :, None]

    def _with_end_token(self, captions: list[list[int]]) -> list[list[int]]:
        """Return the captions with the end token appended, except for those that reached the length limit."""
        return [[*words, self.captioner.tokenizer.end][: self.captioner.max_words] for words in captions]
