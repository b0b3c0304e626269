"""Training a captioner: its data, its validation by the CIDEr of greedy captions, and cross-entropy training.

Self-critical training, in self_critical.py, builds on the same `CaptionTask`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from topicap.data.stored import Example
from topicap.features.store import FeatureStore
from topicap.inference.captioner import Captioner
from topicap.inference.captions_file import VALIDATION, write_captions
from topicap.metrics.validation import Validation, ends_badly
from topicap.models.decoder import Images
from topicap.models.kernels.captions import Captions
from topicap.models.similar import Caption, SimilarCaptions
from topicap.text.settings import TextSettings
from topicap.text.tokenizers import Tokenizer
from topicap.training.losses import Objective, word_loss
from topicap.training.settings import CrossEntropySettings, SelfCriticalSettings
from topicap.training.task import Evaluation, Task

SAMPLES = 5  # the number of validation captions that TensorBoard shows
# Training captions are reused only if at least this fraction of validation images has one of them.
MIN_REPEATED_SHARE = 0.2
S = TypeVar("S", bound=CrossEntropySettings | SelfCriticalSettings)


@dataclass(frozen=True)
class CaptionData:
    store: FeatureStore
    train: list[Example]
    val: list[Example]
    text: TextSettings
    decode_batch: int  # the number of images that validation captions at once
    topics: list[np.ndarray] | None = None  # for each training image, the LDA posterior of each caption
    caption_topic: list[np.ndarray] | None = None  # for each training image, the one topic of each caption
    # If true, a cut caption has no end token, and the captioner removes loops and unfinished sentences.
    whole_captions: bool = False
    context_columns: tuple[str, ...] = ()  # if there are any, each image's facts go into its prompt

    def target(self, tokenizer: Tokenizer, words: Sequence[str]) -> list[int]:
        """Return the token ids that the model learns to write for a caption."""
        if self.whole_captions:
            return tokenizer.whole_target(words, self.text.train_words)
        return tokenizer.target(words, self.text.train_words)


class Batch(NamedTuple):
    examples: Sequence[int]  # each image's index in `CaptionData.train`
    images: Images
    captions: Captions

    def to(self, device: torch.device) -> "Batch":
        return Batch(self.examples, self.images.to(device), self.captions.to(device))


class CaptionEvaluation(Evaluation):
    """Validates a captioner, and saves it in `folder` together with its validation captions."""

    criterion = "val_cider"

    def __init__(self, captioner: Captioner, data: CaptionData, folder: Path) -> None:
        self.captioner, self.data, self.folder = captioner, data, folder
        self.module = captioner.decoder
        self.validates_in_bf16 = captioner.decoder.validates_in_bf16
        self.val_captions: dict[int | str, str] = {}  # from the last validation, by image id
        self.val_cider = Validation([image.texts for image in data.val], data.val[0].language)

    def validate(self) -> dict[str, float]:
        data = self.data
        keys, facts = [image.key for image in data.val], [image.facts for image in data.val]
        captions = self.captioner.caption_store(
            data.store, keys, beam=1, batch=data.decode_batch, facts=facts
        )
        self.samples = [f"{i.file}: {text}" for i, text in zip(data.val[:SAMPLES], captions, strict=False)]
        self.val_captions = dict(zip((image.id for image in data.val), captions, strict=True))
        bad_endings = np.mean([ends_badly(caption) for caption in captions])
        metrics = {
            "val_cider": float(self.val_cider(captions).mean()),
            "val_bad_endings": 100 * float(bad_endings),
        }
        return metrics | self.captioner.decoder.logged_scalars()

    def save_best(self) -> None:
        self.captioner.save(self.folder)
        write_captions(self.folder, self.val_captions, VALIDATION)


class CaptionTask(CaptionEvaluation, Task[Batch], Generic[S]):
    """The base class of cross-entropy and self-critical training. One example is an image."""

    def __init__(
        self, captioner: Captioner, data: CaptionData, objective: Objective, folder: Path, settings: S
    ) -> None:
        super().__init__(captioner, data, folder)
        self.objective, self.settings = objective, settings
        # Checkpoints store the weights under these two names.
        self.module = nn.ModuleDict({"decoder": captioner.decoder, "priors": objective})
        self.examples, self.epochs, self.batch_size = len(data.train), settings.epochs, settings.batch_images
        self.schedule, self.patience = settings.schedule, settings.patience
        self.clip_value = settings.clip_value

    def load(self, examples: Sequence[int], rng: np.random.Generator) -> Batch:
        data, tokenizer = self.data, self.captioner.tokenizer
        seed = int(rng.integers(2**63))  # an image's captions must not depend on which worker loads it
        chosen = [
            _choose_captions(len(data.train[example].tokens), data.text.captions_per_image, [seed, example])
            for example in examples
        ]
        guiding_topics = None
        if data.caption_topic is not None:
            # Each caption is guided by its own topic, so the image is repeated for each of its captions.
            pairs = [(example, k) for example, indices in zip(examples, chosen, strict=True) for k in indices]
            examples = [example for example, _ in pairs]
            chosen = [[k] for _, k in pairs]
            guiding_topics = torch.tensor([data.caption_topic[example][k] for example, k in pairs])

        images = [data.train[example] for example in examples]
        targets = [
            [data.target(tokenizer, references[index]) for index in indices]
            for references, indices in zip(map(tokenizer.captions_of, images), chosen, strict=True)
        ]
        captions = Captions.pack(targets, tokenizer.start)
        if data.topics is not None:
            places = (divmod(slot, captions.active.per_image) for slot in captions.active.slots.numpy())
            posteriors = np.stack([data.topics[examples[b]][chosen[b][k]] for b, k in places])
            captions = replace(captions, topic_prior=torch.from_numpy(posteriors))
        return Batch(examples, replace(self._features(images), topics=guiding_topics), captions)

    def _features(self, images: Sequence[Example]) -> Images:
        """Return the images' features as a batch on the CPU, with their known facts."""
        stored = self.data.store.take(image.key for image in images)
        return self.captioner.collate(self.captioner.with_facts(stored, [image.facts for image in images]))


def _choose_captions(count: int, limit: int, seed: list[int]) -> Sequence[int]:
    """Return the indices of all `count` captions of an image, or of a random `limit` if it has more."""
    if count <= limit:
        return range(count)
    return np.random.default_rng(seed).permutation(count)[:limit].tolist()


class CrossEntropy(CaptionTask[CrossEntropySettings]):
    """Training on the reference captions, with optional scheduled sampling and label smoothing."""

    def __init__(
        self,
        captioner: Captioner,
        data: CaptionData,
        objective: Objective,
        folder: Path,
        settings: CrossEntropySettings,
    ) -> None:
        super().__init__(captioner, data, objective, folder, settings)
        self.weight_decay = settings.weight_decay
        if settings.choose_by == "loss":
            self.criterion, self.lower_is_better = "val_loss", True

        captioner.decoder.enable_encoder_cache()
        # A copied caption would ignore an image's known facts, and name another product.
        if settings.similar_captions and not data.context_columns:
            self.captioner = replace(captioner, similar=self._similar_captions())

    def _targets(self, images: Sequence[Example]) -> list[list[Caption]]:
        """Return the token ids of each image's first captions, up to as many as a training image has.

        Further references are often in another style, on which the loss rises while the model still improves.
        """
        data, tokenizer = self.data, self.captioner.tokenizer
        references = (tokenizer.captions_of(image)[: self._captions_per_image] for image in images)
        return [[tuple(data.target(tokenizer, words)) for words in captions] for captions in references]

    @cached_property
    def _captions_per_image(self) -> int:
        return min(max(len(image.texts) for image in self.data.train), self.data.text.captions_per_image)

    def _similar_captions(self) -> SimilarCaptions | None:
        """Return a model of the training captions, or None if few validation captions are among them."""
        data, tokenizer = self.data, self.captioner.tokenizer
        known = {text for image in data.train for text in image.texts}
        if np.mean([not known.isdisjoint(image.texts) for image in data.val]) < MIN_REPEATED_SHARE:
            return None
        pooled = torch.from_numpy(np.stack([data.store[image.key].pooled for image in data.train])).float()
        # A caption that was cut has no end token, so there is nothing whole to copy.
        whole = [[c for c in own if c[-1] == tokenizer.end] for own in self._targets(data.train)]
        kept = [n for n, own in enumerate(whole) if own]
        return SimilarCaptions.fit(pooled[kept], [whole[n] for n in kept], tokenizer.end) if kept else None

    def validate(self) -> dict[str, float]:
        similar = self.captioner.similar
        if self.criterion != "val_loss" and not similar:
            return super().validate()
        metrics = {"val_loss": self._validation_loss()}  # first, because it sets the share
        if similar:
            metrics["similar_share"] = similar.share.item()
        return super().validate() | metrics

    def _validation_loss(self) -> float:
        """Return the cross-entropy for each token of the validation captions, without smoothing.

        If the model may reuse training captions, this also fits their share, and the loss is the mixture's.
        """
        captioner, val = self.captioner, self.data.val
        decoder, similar, device = captioner.decoder, captioner.similar, captioner.device
        of_decoder, of_similar, tokens = [], [], 0
        for first in range(0, len(val), self.batch_size):
            examples = val[first : first + self.batch_size]
            images, targets = self._features(examples).to(device), self._targets(examples)
            captions = Captions.pack(targets, captioner.tokenizer.start).to(device)
            logits = decoder.predict(decoder.encode(images), captions).logits
            losses = F.cross_entropy(logits.float(), captions.targets, reduction="none")
            of_decoder.append(-captions.sum_per_caption(losses)[captions.active.slots.argsort()].cpu())
            tokens += len(losses)
            if similar:
                of_similar += similar.to(device).probability(images.pooled, targets)
        log_probabilities = torch.cat(of_decoder)
        if similar:
            log_probabilities = similar.fit_share(torch.tensor(of_similar), log_probabilities)
        return -log_probabilities.sum().item() / tokens

    def losses(self, batch: Batch, epoch: int, device: torch.device) -> dict[str, Tensor]:
        decoder = self.captioner.decoder
        _, images, captions = batch.to(device)
        prediction = decoder.predict(decoder.encode(images), captions, self.settings.sampling(epoch))
        caption_loss = word_loss(prediction.logits, captions, self.settings.label_smoothing)
        return self.objective(caption_loss, prediction, captions, epoch)
