"""Training the order embeddings, and embedding a split with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from topicap.metrics.validation import FOLD, recall_at
from topicap.models.kernels.captions import Captions, in_batches
from topicap.models.order import OrderEmbeddings, all_violations, order_losses, violation
from topicap.models.stored import save_model
from topicap.text.tokenizers import Vocabulary
from topicap.training.settings import RetrievalSettings
from topicap.training.task import Task

EVALUATION_BATCH = 512


@dataclass(frozen=True)
class Triples:
    """A split's images, their predicted topics, and their captions in the images' order."""

    pooled: Tensor  # [images, P]
    topics: Tensor  # [images, topics]
    captions: list[list[int]]
    owner: np.ndarray  # the index of each caption's image
    caption_topic: Tensor | None = None  # each caption's one topic; if set, training uses it and not `topics`

    def first(self, images: int) -> "Triples":
        """Return only the first `images` images, with their captions."""
        count = int(np.count_nonzero(self.owner < images))
        return Triples(self.pooled[:images], self.topics[:images], self.captions[:count], self.owner[:count])


class Embedded(NamedTuple):
    images: Tensor
    captions: Tensor
    topics: Tensor


@torch.no_grad()
def embed(model: OrderEmbeddings, vocabulary: Vocabulary, split: Triples) -> Embedded:
    """Return the embeddings of a split's images, captions and topics."""
    device = next(model.parameters()).device
    batches = in_batches(split.captions, vocabulary.start, EVALUATION_BATCH, device)
    captions = list(map(model.caption, batches))
    return Embedded(
        model.image(split.pooled.to(device)), torch.cat(captions), model.topic(split.topics.to(device))
    )


def pair_violations(embedded: Embedded, owner: np.ndarray) -> dict[str, np.ndarray]:
    """Return the three order violations of each caption, with its own image and with a random other one."""
    images, captions, topics = (part.cpu() for part in embedded)
    other = (owner + np.random.default_rng(0).integers(1, max(2, len(images)), len(owner))) % len(images)
    columns = {}
    for pairing, second in {"true": owner, "random": other}.items():
        columns[f"image_caption_{pairing}"] = violation(images[second], captions)
        columns[f"image_topic_{pairing}"] = violation(images[owner], topics[second])
        columns[f"caption_topic_{pairing}"] = violation(captions, topics[second])
    return {name: values.numpy() for name, values in columns.items()}


class Retrieval(Task[tuple[Tensor, Tensor, Captions, Tensor]]):
    """The task of training the order embeddings. One example is a caption, with its image and its topics."""

    criterion = "val_recall"

    def __init__(
        self, vocabulary: Vocabulary, train: Triples, val: Triples, settings: RetrievalSettings, folder: Path
    ) -> None:
        self.sizes: dict = {
            "pooled": train.pooled.shape[1],
            "topics": train.topics.shape[1],
            "words": len(vocabulary),
        }
        self.sizes |= settings.model_dump(include={"width", "word_width", "absolute"})
        if settings.rectify:
            self.sizes["rectify"] = True
        self.module = self.model = OrderEmbeddings(**self.sizes)
        self.vocabulary, self.train, self.val = vocabulary, train, val.first(FOLD)
        self.settings, self.folder = settings, folder
        self.examples, self.epochs = len(train.captions), settings.epochs
        self.batch_size, self.schedule = settings.batch_captions, settings.schedule

    def load(
        self, examples: Sequence[int], rng: np.random.Generator
    ) -> tuple[Tensor, Tensor, Captions, Tensor]:
        image = torch.from_numpy(self.train.owner[list(examples)])
        captions = Captions.pack(
            [[self.train.captions[example]] for example in examples], self.vocabulary.start
        )
        own = self.train.caption_topic
        topics = self.train.topics[image] if own is None else own[list(examples)]
        return self.train.pooled[image], topics, captions, image

    def losses(
        self, batch: tuple[Tensor, Tensor, Captions, Tensor], epoch: int, device: torch.device
    ) -> dict[str, Tensor]:
        pooled, topics, captions, image = batch
        model, settings = self.model, self.settings
        topics, topic = topics.to(device), None
        if topics.ndim == 1:  # each caption has the index of one topic, and not a vector of probabilities
            topic = topics
            topics = F.one_hot(topic, self.sizes["topics"]).float()
        images, topics = model.image(pooled.to(device)), model.topic(topics)
        sentences = model.caption(captions.to(device))
        return order_losses(
            images, sentences, topics, image.to(device), settings.margin, settings.topic_weight, topic
        )

    def validate(self) -> dict[str, float]:
        """Return the three recalls on the first 1,000 validation images, and their mean as `val_recall`."""
        embedded = embed(self.model, self.vocabulary, self.val)
        recalls = recall_at(all_violations(embedded.images, embedded.captions).cpu().numpy(), self.val.owner)
        return {f"val_{name}": value for name, value in recalls.items()} | {
            "val_recall": float(np.mean([*recalls.values()]))
        }

    def save_best(self) -> None:
        save_model(self.folder, self.model, {"sizes": self.sizes}, self.vocabulary)
