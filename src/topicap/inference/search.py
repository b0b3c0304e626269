"""Greedy decoding and sampling for any decoder. Beam search is in `beams.py`.

A caption has from one to `max_words` words, and never contains the unknown word. Results are token ids
without the end token. On a CPU, finished captions are dropped from the batch. On a GPU they keep their slots,
and whatever they generate after the end token is ignored.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from topicap.inference.settings import SearchSettings
from topicap.models.decoder import StepDecoder
from topicap.models.kernels.captions import ActiveCaptions
from topicap.models.kernels.loop_layers import step_loop
from topicap.models.kernels.ops import draw
from topicap.models.kernels.route import saves_launches
from topicap.runtime.devices import send
from topicap.text.tokenizers import Tokenizer

# Dividing by a temperature outside this range would overflow float32, and would change no sample.
MIN_TEMPERATURE, MAX_TEMPERATURE = 1e-30, 1e30
TIE_BREAK = 1e-7  # the lead that the greedy word gets over other words with the same logit


def forbid(scores: Tensor, tokenizer: Tokenizer, position: int) -> Tensor:
    """Set the scores of the unknown word, and of the end token at position 0, to -inf in place."""
    if tokenizer.unknown is not None:
        scores[:, tokenizer.unknown] = -torch.inf
    if position == 0:
        scores[:, tokenizer.end] = -torch.inf
    return scores


def forbid_repeats(scores: Tensor, written: Tensor, size: int) -> None:
    """Set to -inf, in place, the score of each word that would repeat an n-gram of `written` [N, length]."""
    if written.shape[1] >= size:
        ngrams = written.unfold(1, size, 1)
        repeats = (ngrams[:, :, :-1] == written[:, None, written.shape[1] - size + 1 :]).all(2)
        scores.scatter_add_(1, ngrams[:, :, -1], torch.where(repeats, -torch.inf, 0.0).to(scores.dtype))


class Found(NamedTuple):
    words: list[int]
    log_probability: float  # includes the end token, unless the caption reached the length limit


class Samples(NamedTuple):
    captions: list[list[int]]
    negative_log_prob: Tensor  # [N], of each caption, with its end token if it has one
    greedy: list[list[int]]  # each image's greedy caption, if `with_greedy` was set


@torch.no_grad()
def greedy(
    decoder: StepDecoder, tokenizer: Tokenizer, memory: Any, images: int, max_words: int
) -> list[list[int]]:
    """Return each image's caption, choosing the most likely word at every step."""
    return _roll_out(decoder, tokenizer, memory, images, 1, max_words, lambda logits, _: logits.argmax(1))


def sample(
    decoder: StepDecoder,
    tokenizer: Tokenizer,
    memory: Any,
    images: int,
    per_image: int,
    max_words: int,
    with_greedy: bool = False,
) -> Samples:
    """Sample `per_image` captions for each image, with differentiable log-probabilities.

    The captions are ordered by image. Gradients flow through the sampling pass itself, which costs about as
    much as teacher forcing, so no second pass is needed. `with_greedy` also decodes each image's greedy
    caption in the same batch, which is cheaper than a separate pass.
    """
    terms = []  # each step's negative log-probabilities
    each = per_image + 1 if with_greedy else per_image  # the greedy caption takes an image's last slot

    def choose(logits: Tensor, active: ActiveCaptions) -> Tensor:
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
        if with_greedy:
            words = _draw_some(logits.detach(), active.slots % each < per_image)
        else:
            words = draw(logits.detach())
        terms.append(active.to_grid(F.cross_entropy(logits, words, reduction="none")))
        return words

    captions = _roll_out(decoder, tokenizer, memory, images, each, max_words, choose)
    lengths = torch.tensor([len(caption) for caption in captions]).view(images, each)
    written = send(torch.arange(len(terms))[:, None, None] <= lengths, terms[0].device)
    totals = torch.where(written, torch.stack(terms), 0).sum(0)
    return Samples(
        [caption for slot, caption in enumerate(captions) if slot % each < per_image],
        totals[:, :per_image].flatten(),
        captions[per_image::each] if with_greedy else [],
    )


@torch.no_grad()
def word_by_word(
    decoder: StepDecoder,
    tokenizer: Tokenizer,
    memory: Any,
    images: int,
    max_words: int,
    settings: SearchSettings,
    count: int = 1,
    image_seeds: Sequence[int] | None = None,
) -> list[list[Found]]:
    """Return each image's greedy caption or, if `settings` ask for sampling, `count` sampled captions.

    An image's random numbers depend only on `settings.seed` and on its entry in `image_seeds`, so the other
    images of the batch do not matter. By default that entry is the image's index in the batch.
    """
    device, position = next(decoder.parameters()).device, iter(range(max_words))
    seeds = ([settings.seed, image_seed] for image_seed in image_seeds or range(images))
    numbers = [np.random.default_rng(seed).random((count, max_words), np.float32) for seed in seeds]
    uniform = send(torch.from_numpy(np.concatenate(numbers)), device)

    def choose(logits: Tensor, active: ActiveCaptions) -> Tensor:
        if not settings.samples:
            return logits.argmax(1)
        return draw(truncated(logits, settings), uniform[active.slots, next(position), None])

    totals = torch.zeros(images * count, device=device)
    captions = _roll_out(
        decoder, tokenizer, memory, images, count, max_words, choose, settings.no_repeat_ngram, totals
    )
    found = list(map(Found, captions, totals.tolist()))
    return [found[at : at + count] for at in range(0, len(found), count)]


def truncated(logits: Tensor, settings: SearchSettings) -> Tensor:
    """Apply `top_k`, `temperature` and `top_p`, and return logits in which the excluded words are -inf.

    The greedy word is never excluded, so sampling becomes greedy decoding as any of the three gets small.
    """
    # With the maximum at zero, a small temperature cannot turn any logit into +inf.
    maximum, greedy_words = logits.float().max(1, keepdim=True)
    logits = (logits.float() - maximum).scatter_(1, greedy_words, TIE_BREAK)
    kept, words = logits.topk(min(settings.top_k or logits.shape[1], logits.shape[1]))
    kept = kept / min(max(settings.temperature, MIN_TEMPERATURE), MAX_TEMPERATURE)
    if settings.top_p and settings.top_p < 1:
        cumulative = kept.softmax(1).cumsum(1)
        kept[:, 1:].masked_fill_(cumulative[:, :-1] >= settings.top_p, -torch.inf)
    return torch.full_like(logits, -torch.inf).scatter_(1, words, kept)


def _draw_some(logits: Tensor, drawn: Tensor) -> Tensor:
    """Return a sampled word where the mask `drawn` is true, and the most likely word elsewhere."""
    if saves_launches(logits):  # indexing with a mask would synchronise with the GPU
        return torch.where(drawn, draw(logits), logits.argmax(1))
    return logits.argmax(1).index_put_((drawn,), draw(logits[drawn]))


def _roll_out(
    decoder: StepDecoder,
    tokenizer: Tokenizer,
    memory: Any,
    images: int,
    per_image: int,
    max_words: int,
    choose: Callable[[Tensor, ActiveCaptions], Tensor],
    no_repeat_ngram: int | None = None,
    totals: Tensor | None = None,
) -> list[list[int]]:
    """Generate `per_image` captions for each image, with `choose` picking each word from the logits.

    If `totals` is given, each caption's log-probability is added to it in place.
    """
    active = ActiveCaptions.full(images, per_image, next(decoder.parameters()).device)
    captions = active.slots.new_full((len(active), max_words), tokenizer.end)
    state, words = decoder.start(memory, active), torch.full_like(active.slots, tokenizer.start)
    alive = torch.ones_like(words, dtype=torch.bool)
    with step_loop(decoder):
        for position in range(max_words):
            logits, state = decoder.next_logits(memory, active, words, state)
            log_probabilities = None if totals is None else logits.float().log_softmax(1)
            if no_repeat_ngram:
                forbid_repeats(logits, captions[active.slots, :position], no_repeat_ngram)
            words = choose(forbid(logits, tokenizer, position), active)
            if totals is not None and log_probabilities is not None:
                chosen = log_probabilities.gather(1, words[:, None]).squeeze(1)
                totals.index_add_(0, active.slots, torch.where(alive, chosen, 0))
            captions[:, position].index_copy_(0, active.slots, words)
            alive = alive & (words != tokenizer.end)
            if position == max_words - 1 or not alive.any():
                break
            if not (saves_launches(words) or alive.all()):
                kept = alive.nonzero().squeeze(1)
                active, words, alive = active[kept], words[kept], alive[kept]
                state = tuple(part.index_select(0, kept) for part in state)
    return without_end(captions, tokenizer.end)


def without_end(captions: Tensor, end: int) -> list[list[int]]:
    """Return each caption as a list of token ids, cut before its first end token."""
    return [caption[: [*caption, end].index(end)] for caption in captions.tolist()]
