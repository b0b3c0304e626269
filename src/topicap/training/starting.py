"""Building the captioner that cross-entropy training starts with, from new or from trained weights."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from topicap.inference.captioner import Captioner
from topicap.io.errors import InputError
from topicap.models.decoder import Sizes, build_decoder
from topicap.models.guided import GuidedDecoder
from topicap.models.nearest import Nearest
from topicap.models.order import OrderEmbeddings
from topicap.models.settings import ModelSettings, NearestSettings
from topicap.models.stored import load_model, load_weights, read_description
from topicap.text.tokenizers import Vocabulary, WholeCaptions
from topicap.training.captioning import CaptionData

log = logging.getLogger(__name__)


def untrained(
    model: ModelSettings,
    data: CaptionData,
    vocabulary: Vocabulary | None,
    guide: dict[str, Any] | None = None,
) -> Captioner:
    """Build a captioner with new weights. `vocabulary` is None for `nearest` and `pretrained`."""
    if vocabulary is None:
        return _nearest(model, data) if isinstance(model, NearestSettings) else _pretrained(model, data)
    decoder = build_decoder(model, Sizes(len(vocabulary), *data.store.widths, guide))
    captions = (tokens for image in data.train for tokens in image.tokens)
    decoder.init_output_bias(vocabulary.target(tokens, data.text.train_words) for tokens in captions)
    return Captioner(decoder, vocabulary, data.store.origin, data.text.decode_words)


def with_guide(
    model: ModelSettings,
    data: CaptionData,
    vocabulary: Vocabulary | None,
    classifier: Path,
    order: Path | None,
) -> Captioner:
    """Build a guided captioner, and load its classifier and order embeddings from these model folders."""
    guide = {
        "classifier": read_description(classifier)["sizes"],
        "order": order and read_description(order)["sizes"],
    }
    captioner = untrained(model, data, vocabulary, guide)
    if isinstance(captioner.decoder, GuidedDecoder):
        load_weights(classifier, captioner.decoder.guide.classifier)
        if order:
            captioner.decoder.guide.take_projections(load_model(order, OrderEmbeddings, vocabulary))
    return captioner


@torch.no_grad()
def from_model(
    start: Captioner, model: ModelSettings, data: CaptionData, vocabulary: Vocabulary | None
) -> Captioner:
    """Build a captioner with the weights of `start`. Words that `start` does not know get new weights."""
    sizes = start.decoder.sizes
    if (sizes.pooled, sizes.region) != data.store.widths:
        raise InputError(
            f"start_from names a model for features of width {sizes.region:,}, but this row's features have "
            f"width {data.store.widths[1]:,}. Give both the same features."
        )
    captioner, theirs = untrained(model, data, vocabulary, sizes.guide), start.decoder.state_dict()
    if vocabulary and isinstance(start.tokenizer, Vocabulary):
        known = start.tokenizer.numbers
        shared = [(number, known[word]) for word, number in vocabulary.numbers.items() if word in known]
        log.info(f"The starting model knows {len(shared):,} of the {len(vocabulary.words):,} words.")
        ours_at, theirs_at = torch.tensor([(vocabulary.end,) * 2, (vocabulary.unknown,) * 2, *shared]).T
        # To find the axes that are indexed by word in any decoder, build one with a larger vocabulary.
        larger = build_decoder(
            model, replace(captioner.decoder.sizes, words=len(vocabulary) + 1)
        ).state_dict()
        for name, ours in captioner.decoder.state_dict().items():
            axes = [axis for axis, size in enumerate(ours.shape) if size != larger[name].shape[axis]]
            if axes:
                theirs[name] = ours.index_copy(
                    axes[0], ours_at, theirs[name].index_select(axes[0], theirs_at)
                )
    captioner.decoder.load_state_dict(theirs)
    return captioner


def _nearest(model: NearestSettings, data: CaptionData) -> Captioner:
    """Build the nearest-neighbour baseline, which stores the training images' features and captions."""
    captions = [image.texts[: data.text.captions_per_image] for image in data.train]
    tokenizer = WholeCaptions.of(captions)
    decoder = Nearest(model, Sizes(len(tokenizer), *data.store.widths, captions=captions))
    decoder.remember(data.store[image.key].pooled for image in data.train)
    return Captioner(decoder, tokenizer, data.store.origin, max_words=2)


def _pretrained(model: ModelSettings, data: CaptionData) -> Captioner:
    """Build a captioner on the pretrained model whose vision encoder made the features.

    A word may take several tokens, so the length limit is twice `text.decode_words`, or the length of the
    longest training caption if that is more.
    """
    from topicap.models.vlm.base import load_subwords  # imported here because transformers is slow to import

    base, text = data.store.origin["base"], data.text
    tokenizer = load_subwords(base)
    decoder = build_decoder(model, Sizes(len(tokenizer), *data.store.widths, base=base))
    targets = (
        tokenizer.target(words, text.train_words) for i in data.train for words in tokenizer.captions_of(i)
    )
    return Captioner(decoder, tokenizer, data.store.origin, max([2 * text.decode_words, *map(len, targets)]))
