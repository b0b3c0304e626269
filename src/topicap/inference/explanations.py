"""What a loaded model can tell besides its captions: its attention, its topics, and a ranking of captions."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from topicap.features.boxes import heatmaps, region_boxes, relative_boxes
from topicap.features.store import Features
from topicap.inference.captioner import Captioner
from topicap.inference.model_folder import ORDER_EMBEDDINGS, TOPICS
from topicap.io.errors import InputError
from topicap.io.files import read_record
from topicap.models.ensemble import Ensemble
from topicap.models.guided import GuidedDecoder
from topicap.models.kernels.captions import in_batches
from topicap.models.order import OrderEmbeddings, violation
from topicap.models.stored import load_model
from topicap.text.tokenizers import Vocabulary
from topicap.text.words import Language, plain_words

RANKING_BATCH = 512


class AttentionMap(NamedTuple):
    """Where the model looked as it wrote each word of a caption."""

    caption: str
    words: list[str]
    weights: np.ndarray  # [words, regions]
    boxes: np.ndarray | None  # [regions, 4]: left, top, right and bottom, as fractions of the picture

    def heatmaps(self, height: int, width: int) -> np.ndarray:
        """Return a map for each word, as [words, height, width], scaled so that its maximum is 1.

        A pixel's value is the sum of the weights of the boxes that cover it.
        """
        if self.boxes is None:
            raise InputError("These features came without boxes, so there is no map to draw. Use `weights`.")
        return heatmaps(self.boxes, self.weights, height, width)


class Topic(NamedTuple):
    number: int
    probability: float
    words: list[str]  # the most likely first; empty for CLTA that was trained without an LDA prior


class RankedCaption(NamedTuple):
    caption: str
    score: float  # the negated order violation: 0 is a perfect match, and lower is worse


def attention_map(
    captioner: Captioner, features: Features, caption: str, size: tuple[int, int] | None
) -> AttentionMap:
    """Return the attention for each word of the caption. `size` is the picture's width and height."""
    weights = captioner.attention([features], [caption])
    if weights is None:
        raise InputError(
            "This model has no attention over regions. Use a model that has, such as updown-xe or aoanet-xe."
        )
    if size:
        boxes = region_boxes(captioner.origin, features.boxes, size)
    elif features.boxes is not None:  # the picture's size is unknown, so use the area that the boxes cover
        boxes = relative_boxes(features.boxes)
    else:
        boxes = None
    return AttentionMap(
        caption, captioner.tokenizer.words_of(caption), weights[0].float().cpu().numpy(), boxes
    )


@torch.no_grad()
def topic_probabilities(captioner: Captioner, features: Features, caption: str) -> torch.Tensor:
    """Return a guided model's predicted topics, or the topics of CLTA averaged over the caption's tokens."""
    decoder = captioner.decoder
    _refuse_ensemble(captioner, "topics")
    if isinstance(decoder, GuidedDecoder):
        pooled = captioner.collate([features]).to(captioner.device).pooled
        return decoder.guide.classifier(pooled)[0].sigmoid()
    by_token = captioner.explain(features, caption).topics
    if by_token is None:
        raise InputError(
            "This model has no topics. Use a model with CLTA or the guided decoder, such as "
            "updown-clta-xe or t-oe-att-xe."
        )
    return by_token.float().mean(0)


def top_topics(folder: Path, probabilities: torch.Tensor, count: int) -> list[Topic]:
    """Return the `count` most likely topics, with their words from the model's folder."""
    if not (folder / f"{TOPICS}.json").is_file():
        raise _exported_without(folder, "the words of its topics")
    words = read_record(folder, TOPICS)["words"]
    best = probabilities.topk(min(count, len(probabilities)))
    return [
        Topic(number, probability, words[number] if words else [])
        for number, probability in zip(best.indices.tolist(), best.values.tolist(), strict=True)
    ]


class Ranker:
    """Ranks captions for an image, with the order embeddings in a guided model's folder."""

    def __init__(self, folder: Path | None, captioner: Captioner) -> None:
        _refuse_ensemble(captioner, "order embeddings")
        decoder, self.device = captioner.decoder, captioner.device
        if folder is None or not (isinstance(decoder, GuidedDecoder) and decoder.guide.ordered):
            raise InputError(
                "This model has no order embeddings to rank captions with. Use a guided model that has, "
                "such as t-oe-att-xe."
            )
        if not (folder / ORDER_EMBEDDINGS).is_dir():
            raise _exported_without(folder, "the caption encoder of its order embeddings")
        self.vocabulary = Vocabulary.load(folder / ORDER_EMBEDDINGS)
        self.writing = Language.detect(self.vocabulary.words)
        self.model = load_model(folder / ORDER_EMBEDDINGS, OrderEmbeddings, self.vocabulary).to(self.device)

    @torch.no_grad()
    def __call__(self, features: Features, captions: Sequence[str]) -> list[RankedCaption]:
        """Return the captions with their scores, the best first."""
        if not captions:
            return []
        sentences = [self._encode(caption) for caption in captions]
        batches = in_batches(sentences, self.vocabulary.start, RANKING_BATCH, self.device)
        embedded = torch.cat([self.model.caption(batch) for batch in batches])
        image = self.model.image(torch.tensor(features.pooled[None], dtype=torch.float32, device=self.device))
        ranked = map(RankedCaption, captions, (-violation(image, embedded)).tolist())
        return sorted(ranked, key=lambda found: -found.score)

    def _encode(self, caption: str) -> list[int]:
        pieces = plain_words(caption, self.writing)
        words = [word for piece in pieces for word in self.vocabulary.words_of(piece)]
        if not words:
            raise InputError(f"The caption {caption!r} has no words, so it cannot be ranked.")
        return self.vocabulary.target(words, len(words))


def _refuse_ensemble(captioner: Captioner, what: str) -> None:
    if isinstance(captioner.decoder, Ensemble):
        raise InputError(f"An ensemble has no {what} of its own. Load one of its members instead.")


def _exported_without(folder: Path, what: str) -> InputError:
    row = read_record(folder, "row")["row"]
    return InputError(
        f"{folder} does not hold {what}, because an earlier topicap exported it or the model that it started "
        f"from. In the project that trained it, export it again with `snakemake --cores 1 -- "
        f"results/models/{row}`. That reuses the trained model in work/."
    )
