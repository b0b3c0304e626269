"""Greedy decoding and sampling, each written once for every decoder. Beam search is in `beams.py`.

A caption has from one to `max_words` words, and never the unknown word. Results are word numbers without
the end token. On a CPU, captions that can no longer matter are dropped from the batch as a search goes. On a
GPU they keep their slots, and what they go on to write is ignored.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from topicap.inference.settings import SearchSettings
from topicap.models.decoder import StepDecoder
from topicap.models.kernels.active import ActiveCaptions
from topicap.models.kernels.loop_layers import step_loop
from topicap.models.kernels.route import saves_launches
from topicap.models.kernels.sampling import draw
from topicap.runtime.devices import send
from topicap.text.tokenizers import Tokenizer

# Dividing by a temperature outside this range would overflow float32, and would change no sample.
MIN_TEMPERATURE, MAX_TEMPERATURE = 1e-30, 1e30
TIE_BREAK = 1e-7  # the lead that the greedy word gets over other words with the same logit


def forbid(scores: Tensor, tokenizer: Tokenizer, position: int) -> Tensor:
    """Rule out, in place, the words that cannot come at this position."""
    if tokenizer.unknown is not None:
        scores[:, tokenizer.unknown] = -torch.inf
    if position == 0:
        scores[:, tokenizer.end] = -torch.inf
    return scores


def forbid_repeats(scores: Tensor, written: Tensor, size: int) -> None:
    """Rule out, in place, each word that would complete an n-gram that `written` [N, words so far] holds."""
    if written.shape[1] >= size:
        ngrams = written.unfold(1, size, 1)
        repeats = (ngrams[:, :, :-1] == written[:, None, written.shape[1] - size + 1 :]).all(2)
        scores.scatter_add_(1, ngrams[:, :, -1], torch.where(repeats, -torch.inf, 0.0).to(scores.dtype))


class Found(NamedTuple):
    words: list[int]
    log_probability: float  # under the model, with the end token unless the length limit came first


class Samples(NamedTuple):
    captions: list[list[int]]
    negative_log_prob: Tensor  # [N], of each caption, with its end token if it has one
    greedy: list[list[int]]  # one an image, if they were asked for


@torch.no_grad()
def greedy(
    decoder: StepDecoder, tokenizer: Tokenizer, memory: Any, images: int, max_words: int
) -> list[list[int]]:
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
    """`per_image` captions of the first image, then of the second, and so on.

    The pass that draws them is the one that is differentiated. It drops finished captions and makes one
    gradient product, so it costs what teacher forcing would, and no second pass is needed. Each image's
    greedy caption can be written in the same batch: a pass of its own would read every weight again.
    """
    terms, each = [], per_image + with_greedy

    def choose(logits: Tensor, active: ActiveCaptions) -> Tensor:
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
        words = (
            _draw_some(logits.detach(), active.slots % each < per_image)
            if with_greedy
            else draw(logits.detach())
        )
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
    """A drawn word where `drawn` is true, and the likeliest word elsewhere."""
    if saves_launches(logits):  # to select by a mask, the host would wait for the GPU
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
    """Each caption's log-probability is added to `totals`, if that is given."""
    active = ActiveCaptions.full(images, per_image, next(decoder.parameters()).device)
    captions = active.slots.new_full((len(active), max_words), tokenizer.end)
    state, words = decoder.start(memory, active), torch.full_like(active.slots, tokenizer.start)
    going = torch.ones_like(words, dtype=torch.bool)
    with step_loop(decoder):
        for position in range(max_words):
            logits, state = decoder.next_logits(memory, active, words, state)
            log_probabilities = None if totals is None else logits.float().log_softmax(1)
            if no_repeat_ngram:
                forbid_repeats(logits, captions[active.slots, :position], no_repeat_ngram)
            words = choose(forbid(logits, tokenizer, position), active)
            if totals is not None and log_probabilities is not None:
                chosen = log_probabilities.gather(1, words[:, None]).squeeze(1)
                totals.index_add_(0, active.slots, torch.where(going, chosen, 0))
            captions[:, position].index_copy_(0, active.slots, words)
            going = going & (words != tokenizer.end)
            if position == max_words - 1 or not going.any():
                break
            if not (saves_launches(words) or going.all()):
                kept = going.nonzero().squeeze(1)
                active, words, going = active[kept], words[kept], going[kept]
                state = tuple(part.index_select(0, kept) for part in state)
    return without_end(captions, tokenizer.end)


def without_end(captions: Tensor, end: int) -> list[list[int]]:
    return [caption[: [*caption, end].index(end)] for caption in captions.tolist()]
