"""What all ways of training a captioner share, and the first of them: cross-entropy."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from topicap.captioner import Captioner
from topicap.data.stored import Example
from topicap.data.vocabulary import END
from topicap.features.store import FeatureStore
from topicap.metrics import ptb
from topicap.metrics.cider import CiderD
from topicap.models.decoder import Images
from topicap.settings.schema import CrossEntropySettings, TextSettings
from topicap.training.task import Batch, Curve, Task
from topicap.training.teacher_forcing import Captions, logits_of, teacher_force

MOST_SAMPLING = 0.25  # scheduled sampling stops rising here, where the papers' schedules end


@dataclass(frozen=True)
class CaptionData:
    store: FeatureStore
    train: list[Example]
    val: list[Example]
    text: TextSettings
    decode_batch: int


class CaptionTask(Task[Batch]):
    """Validation by greedy CIDEr, and saving the best epoch."""

    criterion = "val_cider"

    def __init__(self, captioner: Captioner, data: CaptionData, folder: Path) -> None:
        self.captioner, self.data, self.folder = captioner, data, folder
        self.module, self.examples = captioner.decoder, len(data.train)
        self.val_cider = CiderD([[ptb.tokenize(text) for text in image.texts] for image in data.val])

    def images(self, examples: Sequence[int]) -> Images:
        return Images.stack(self.data.store.take(self.data.train[example].key for example in examples))

    def validate(self) -> dict[str, float]:
        data = self.data
        captions = self.captioner.caption_store(data.store, [i.key for i in data.val], 1, data.decode_batch)
        scores = self.val_cider.score([ptb.tokenize(caption) for caption in captions], range(len(captions)))
        return {"val_cider": 100 * float(scores.mean())}

    def save_best(self) -> None:
        self.captioner.save(self.folder)


class CrossEntropy(CaptionTask[tuple[Images, Captions]]):
    def __init__(
        self, captioner: Captioner, data: CaptionData, folder: Path, settings: CrossEntropySettings
    ) -> None:
        super().__init__(captioner, data, folder)
        self.settings = settings
        self.epochs, self.batch_size, self.clip_value = (
            settings.epochs,
            settings.batch_images,
            settings.clip_value,
        )

    def learning_rate(self, epoch: int, curve: Curve) -> float:
        return self.settings.learning_rate * self.settings.decay ** (epoch // self.settings.decay_every)

    def sampling(self, epoch: int) -> float:
        return min(self.settings.sampling_step * (epoch // self.settings.sampling_every), MOST_SAMPLING)

    def load(self, examples: Sequence[int], rng: np.random.Generator) -> tuple[Images, Captions]:
        text, encode = self.data.text, self.captioner.vocabulary.encode
        captions = []
        for example in examples:
            tokens = self.data.train[example].tokens
            chosen = rng.permutation(len(tokens))[: text.captions_per_image]
            captions.append([[*encode(tokens[index][: text.train_words]), END] for index in chosen])
        return self.images(examples), Captions.pack(captions)

    def losses(self, batch: tuple[Images, Captions], epoch: int, device: torch.device) -> dict[str, Tensor]:
        decoder, images, captions = self.captioner.decoder, batch[0].to(device), batch[1].to(device)
        steps = teacher_force(decoder, decoder.encode(images), captions, self.sampling(epoch))
        logits = logits_of(decoder, steps)
        return {
            "loss": F.cross_entropy(logits, captions.targets, label_smoothing=self.settings.label_smoothing)
        }
