"""What both ways of training a captioner share: the data, validation by greedy CIDEr, and saving."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from topicap.data.stored import Example
from topicap.features.store import FeatureStore
from topicap.inference.captioner import Captioner
from topicap.metrics.cider import CiderD
from topicap.metrics.endings import ends_badly
from topicap.metrics.words import scored_words
from topicap.models.decoder import Images
from topicap.models.fast.captions import Captions
from topicap.runtime.devices import send
from topicap.text.settings import TextSettings
from topicap.text.tokens import Writing
from topicap.training.priors import Priors
from topicap.training.settings import CrossEntropySettings, SelfCriticalSettings
from topicap.training.task import Task

S = TypeVar("S", bound=CrossEntropySettings | SelfCriticalSettings)


@dataclass(frozen=True)
class CaptionData:
    store: FeatureStore
    train: list[Example]
    val: list[Example]
    text: TextSettings
    decode_batch: int
    topics: list[np.ndarray] | None = None  # for each training image, its captions' LDA posteriors


class Batch(NamedTuple):
    examples: Sequence[int]
    images: Images
    captions: Captions
    topics: Tensor | None  # [N, C], in the order of `captions.active`

    def to(self, device: torch.device) -> "Batch":
        topics = None if self.topics is None else send(self.topics, device)
        return Batch(self.examples, self.images.to(device), self.captions.to(device), topics)


class CaptionTask(Task[Batch], Generic[S]):
    criterion = "val_cider"

    def __init__(
        self, captioner: Captioner, data: CaptionData, priors: Priors, folder: Path, settings: S
    ) -> None:
        self.captioner, self.data, self.priors, self.folder = captioner, data, priors, folder
        self.module = nn.ModuleDict({"decoder": captioner.decoder, "priors": priors})
        self.settings, self.examples, self.epochs = settings, len(data.train), settings.epochs
        self.batch_size, self.clip_value = settings.batch_images, settings.clip_value
        self.words = partial(scored_words, writing=Writing.of([t for image in data.val for t in image.texts]))
        self.val_cider = CiderD([[self.words(text) for text in image.texts] for image in data.val])

    def load(self, examples: Sequence[int], rng: np.random.Generator) -> Batch:
        data, tokenizer = self.data, self.captioner.tokenizer
        images = [data.train[example] for example in examples]
        seed = int(rng.integers(2**63))  # an image's draw must not depend on which worker loads it
        chosen = [
            _some(len(image.tokens), data.text.captions_per_image, [seed, example])
            for example, image in zip(examples, images, strict=True)
        ]
        captions = Captions.pack(
            [
                [tokenizer.target(image.tokens[index], data.text.train_words) for index in indices]
                for image, indices in zip(images, chosen, strict=True)
            ],
            tokenizer.start,
        )
        topics = None
        if data.topics is not None:
            places = (divmod(slot, captions.active.per_image) for slot in captions.active.slots.numpy())
            topics = torch.from_numpy(np.stack([data.topics[examples[b]][chosen[b][k]] for b, k in places]))
        return Batch(examples, Images.stack(data.store.take(image.key for image in images)), captions, topics)

    def validate(self) -> dict[str, float]:
        data = self.data
        captions = self.captioner.caption_store(data.store, [i.key for i in data.val], 1, data.decode_batch)
        scores = self.val_cider.score([self.words(caption) for caption in captions], range(len(captions)))
        bad_endings = np.mean([ends_badly(caption) for caption in captions])
        found = {"val_cider": 100 * float(scores.mean()), "val_bad_endings": 100 * float(bad_endings)}
        return found | self.captioner.decoder.logged_scalars()

    def save_best(self) -> None:
        self.captioner.save(self.folder)


def _some(count: int, most: int, seed: list[int]) -> Sequence[int]:
    return range(count) if count <= most else np.random.default_rng(seed).permutation(count)[:most].tolist()
