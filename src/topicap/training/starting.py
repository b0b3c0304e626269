"""Building the captioner that cross-entropy training starts with, from new or from trained weights."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from topicap.inference.captioner import Captioner
from topicap.io.errors import InputError
from topicap.models.decoder import Decoder, Sizes, build_decoder
from topicap.models.guided import GuidedDecoder
from topicap.models.nearest import Nearest
from topicap.models.order import OrderEmbeddings
from topicap.models.settings import ModelSettings, NearestSettings
from topicap.models.stored import load_model, load_weights, read_description
from topicap.models.vlm.base import load_subwords
from topicap.text.endings import Endings
from topicap.text.tokenizers import MAX_TOKENS, Subwords, Tokenizer, Vocabulary, WholeCaptions
from topicap.training.captioning import CaptionData

log = logging.getLogger(__name__)
MIN_LIMIT = 30  # in words, the lowest length limit that is taken from the data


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
    decoder.init_output_bias(data.target(vocabulary, tokens) for tokens in captions)
    return _captioner(decoder, vocabulary, data)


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
    """Build a captioner on the pretrained model whose vision encoder made the features."""
    base = data.store.origin["base"]
    tokenizer = load_subwords(base)
    decoder = build_decoder(model, Sizes(len(tokenizer), *data.store.widths, base=base))
    return _captioner(decoder, tokenizer, data)


def _captioner(decoder: Decoder, tokenizer: Tokenizer, data: CaptionData) -> Captioner:
    """Return the captioner, with the length limit and the endings that suit the training captions."""
    captions = [words for image in data.train for words in tokenizer.captions_of(image)]
    limit, endings = _length_limit(tokenizer, captions, data), None
    if data.whole_captions:
        endings = Endings.learn([" ".join(words) for words in captions])
        cut = sum(data.target(tokenizer, words)[-1] != tokenizer.end for words in captions)
        if cut:
            log.warning(
                f"{cut:,} of the {len(captions):,} training captions are cut, at text.train_words or at "
                f"{MAX_TOKENS:,} tokens. The model does not learn how they end."
            )
    return Captioner(
        decoder, tokenizer, data.store.origin, limit, endings=endings, context_columns=data.context_columns
    )


def _length_limit(tokenizer: Tokenizer, captions: list[Sequence[str]], data: CaptionData) -> int:
    """Return the maximum number of tokens in a generated caption.

    Without `text.decode_words`, that is a quarter more than the longest training caption has. A pretrained
    model takes several tokens for some words, so it gets two for each, and room for any training caption.
    """
    words, has_subwords = data.text.decode_words, isinstance(tokenizer, Subwords)
    if words and not has_subwords:
        return words
    longest = max(len(data.target(tokenizer, caption)) for caption in captions)
    if words is None:
        words, longest = MIN_LIMIT, longest + longest // 4
    return max(2 * words if has_subwords else words, longest)
