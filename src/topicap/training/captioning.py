"""What both ways of training a captioner share: the data, validation by greedy CIDEr, and saving."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from topicap.data.stored import Example
from topicap.features.store import FeatureStore
from topicap.inference.captioner import Captioner
from topicap.inference.captions_file import VALIDATION, write_captions
from topicap.metrics.validation import Validation, ends_badly
from topicap.models.decoder import Images
from topicap.models.kernels.captions import Captions
from topicap.runtime.devices import send
from topicap.text.settings import TextSettings
from topicap.training.priors import Priors
from topicap.training.settings import CrossEntropySettings, SelfCriticalSettings
from topicap.training.task import Task

SAMPLES = 5  # validation captions that TensorBoard shows
S = TypeVar("S", bound=CrossEntropySettings | SelfCriticalSettings)


@dataclass(frozen=True)
class CaptionData:
    store: FeatureStore
    train: list[Example]
    val: list[Example]
    text: TextSettings
    decode_batch: int
    topics: list[np.ndarray] | None = None  # for each training image, its captions' LDA posteriors
    caption_topic: list[np.ndarray] | None = None  # for each training image, its captions' one topic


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
        self.patience, self.validates_in_bf16 = settings.patience, captioner.decoder.validates_in_bf16
        self.written: dict[int | str, str] = {}  # by the last validation
        self.val_cider = Validation([image.texts for image in data.val], data.val[0].language)

    def load(self, examples: Sequence[int], rng: np.random.Generator) -> Batch:
        data, tokenizer = self.data, self.captioner.tokenizer
        images = [data.train[example] for example in examples]
        seed = int(rng.integers(2**63))  # an image's draw must not depend on which worker loads it
        chosen = [
            _some(len(image.tokens), data.text.captions_per_image, [seed, example])
            for example, image in zip(examples, images, strict=True)
        ]
        own_topic = None
        if data.caption_topic is not None:  # each caption has its own guidance, so it gets its own image
            pairs = [(example, k) for example, indices in zip(examples, chosen, strict=True) for k in indices]
            examples, chosen = [example for example, _ in pairs], [[k] for _, k in pairs]
            images = [data.train[example] for example in examples]
            own_topic = torch.tensor([data.caption_topic[example][k] for example, k in pairs])
        captions = Captions.pack(
            [
                [tokenizer.target(words[index], data.text.train_words) for index in indices]
                for words, indices in zip(map(tokenizer.captions_of, images), chosen, strict=True)
            ],
            tokenizer.start,
        )
        topics = None
        if data.topics is not None:
            places = (divmod(slot, captions.active.per_image) for slot in captions.active.slots.numpy())
            topics = torch.from_numpy(np.stack([data.topics[examples[b]][chosen[b][k]] for b, k in places]))
        features = Images.stack(data.store.take(image.key for image in images))
        return Batch(examples, replace(features, topics=own_topic), captions, topics)

    def validate(self) -> dict[str, float]:
        data = self.data
        captions = self.captioner.caption_store(data.store, [i.key for i in data.val], 1, data.decode_batch)
        self.samples = [f"{i.file}: {text}" for i, text in zip(data.val[:SAMPLES], captions, strict=False)]
        self.written = dict(zip((image.id for image in data.val), captions, strict=True))
        bad_endings = np.mean([ends_badly(caption) for caption in captions])
        found = {
            "val_cider": float(self.val_cider(captions).mean()),
            "val_bad_endings": 100 * float(bad_endings),
        }
        return found | self.captioner.decoder.logged_scalars()

    def save_best(self) -> None:
        self.captioner.save(self.folder)
        write_captions(self.folder, self.written, VALIDATION)


def _some(count: int, most: int, seed: list[int]) -> Sequence[int]:
    return range(count) if count <= most else np.random.default_rng(seed).permutation(count)[:most].tolist()
