"""Training the sentence auto-encoder, and measuring how well it reconstructs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from topicap.inference.search import greedy
from topicap.models.kernels.captions import Captions, in_batches
from topicap.models.sae import AutoEncoder
from topicap.models.stored import save_model
from topicap.runtime.workers import weighted
from topicap.text.tokenizers import Vocabulary
from topicap.training.settings import AutoEncoderSettings
from topicap.training.task import Task

Sentences = Sequence[Sequence[int]]  # token ids; each sentence includes its end token
EVALUATION_BATCH = 256


class AutoEncoding(Task[Captions]):
    """The task of training the sentence auto-encoder. One example is a caption."""

    criterion = "val_loss"
    lower_is_better = True
    clip_value = 0.1

    def __init__(
        self,
        vocabulary: Vocabulary,
        train: Sentences,
        val: Sentences,
        settings: AutoEncoderSettings,
        word_drop: float,
        folder: Path,
    ) -> None:
        self.module = self.model = AutoEncoder(
            len(vocabulary), settings.width, settings.reverse, settings.tied
        )
        if settings.init == "mirrored":
            self.model.init_mirrored()
        self.model.decoder.init_output_bias(train)
        self.vocabulary, self.train, self.val, self.folder = vocabulary, train, val, folder
        self.settings, self.word_drop, self.epoch_examples = settings, word_drop, settings.epoch_captions
        self.examples, self.batch_size, self.epochs = len(train), settings.batch_captions, settings.epochs
        self.schedule = settings.schedule

    def load(self, examples: Sequence[int], rng: np.random.Generator) -> Captions:
        return Captions.pack([[self.train[example]] for example in examples], self.vocabulary.start)

    def losses(self, batch: Captions, epoch: int, device: torch.device) -> dict[str, Tensor]:
        loss = _loss(
            self.model, self.vocabulary, batch.to(device), self.word_drop, 1 - self.settings.teacher_forcing
        )
        return {"loss": weighted(loss, len(batch.targets))}

    def validate(self) -> dict[str, float]:
        return {"val_loss": clean_loss(self.model, self.vocabulary, self.val)}

    def save_best(self) -> None:
        save_model(self.folder, self.model, {"sizes": self.model.sizes}, self.vocabulary)


def _loss(
    model: AutoEncoder,
    vocabulary: Vocabulary,
    captions: Captions,
    word_drop: float = 0.0,
    sampling: float = 0.0,
) -> Tensor:
    prediction = model.decoder.predict(model.encode(captions, vocabulary.end, word_drop), captions, sampling)
    return F.cross_entropy(prediction.logits, captions.targets)


@torch.no_grad()
def clean_loss(model: AutoEncoder, vocabulary: Vocabulary, sentences: Sentences) -> float:
    """Return the cross-entropy per token, with full teacher forcing and no dropped words."""
    batches = in_batches(sentences, vocabulary.start, EVALUATION_BATCH, next(model.parameters()).device)
    total = sum(_loss(model, vocabulary, batch).item() * len(batch.targets) for batch in batches)
    return total / sum(map(len, sentences))


@torch.no_grad()
def reconstruct(
    model: AutoEncoder, vocabulary: Vocabulary, sentences: Sentences, max_words: int | None
) -> list[str]:
    """Encode each sentence, and return its greedy reconstruction as text."""
    rewritten = []
    for batch in in_batches(sentences, vocabulary.start, EVALUATION_BATCH, next(model.parameters()).device):
        memory = model.encode(batch, vocabulary.end)
        limit = max_words or 2 * len(batch.batch_sizes)  # by default, twice the longest sentence
        rewritten += greedy(model.decoder, vocabulary, memory, len(batch.active), limit)
    return list(map(vocabulary.decode, rewritten))
