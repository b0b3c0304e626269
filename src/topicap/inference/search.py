"""Greedy decoding, sampling and beam search, each written once for every decoder.

A caption has from one to `max_words` words, and never the unknown word. Results are word numbers without
the end token. On a CPU, captions that can no longer matter are dropped from the batch as a search goes. On a
GPU they keep their slots, and what they go on to write is ignored.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from topicap.models.decoder import StepDecoder
from topicap.models.fast.active import ActiveCaptions
from topicap.models.fast.loop_layers import step_loop
from topicap.models.fast.route import saves_launches
from topicap.models.fast.sampling import draw
from topicap.models.fast.top import top
from topicap.runtime.devices import send
from topicap.text.tokenizer import Tokenizer


def forbid(scores: Tensor, tokenizer: Tokenizer, position: int) -> Tensor:
    """Rule out, in place, the words that cannot come at this position."""
    if tokenizer.unknown is not None:
        scores[:, tokenizer.unknown] = -torch.inf
    if position == 0:
        scores[:, tokenizer.end] = -torch.inf
    return scores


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
) -> list[list[int]]:
    active = ActiveCaptions.full(images, per_image, next(decoder.parameters()).device)
    captions = active.slots.new_full((len(active), max_words), tokenizer.end)
    state, words = decoder.start(memory, active), torch.full_like(active.slots, tokenizer.start)
    going = torch.ones_like(words, dtype=torch.bool)
    with step_loop(decoder):
        for position in range(max_words):
            logits, state = decoder.next_logits(memory, active, words, state)
            words = choose(forbid(logits, tokenizer, position), active)
            captions[:, position].index_copy_(0, active.slots, words)
            going = going & (words != tokenizer.end)
            if position == max_words - 1 or not going.any():
                break
            if not (saves_launches(words) or going.all()):
                kept = going.nonzero().squeeze(1)
                active, words, going = active[kept], words[kept], going[kept]
                state = tuple(part.index_select(0, kept) for part in state)
    return _without_end(captions, tokenizer.end)


@torch.no_grad()
def beam_search(
    decoder: StepDecoder, tokenizer: Tokenizer, memory: Any, images: int, beam: int, max_words: int
) -> list[list[int]]:
    """For each image, the likeliest caption found; its score is the sum of its log-probabilities.

    Each step keeps an image's `beam` best continuations. One that ends leaves the beam. Scores only fall,
    so one that is already below the image's best finished caption is dropped, which changes no result.
    """
    device = next(decoder.parameters()).device
    image = torch.arange(images, device=device)
    active = ActiveCaptions(image * beam, images, beam)
    state, words = decoder.start(memory, active), torch.full_like(image, tokenizer.start)
    scores, prefixes = torch.zeros(images, device=device), image.new_full((images, max_words), tokenizer.end)
    best_scores, best = torch.full_like(scores, -torch.inf), prefixes.clone()
    every_slot = ActiveCaptions.full(images, beam, device)

    with step_loop(decoder):
        for position in range(max_words):
            logits, state = decoder.next_logits(memory, active, words, state)
            log_probabilities = forbid(logits.float().log_softmax(1), tokenizer, position)

            # An image's best continuations are among each beam's own best, so only those meet in the grid.
            each = min(beam, log_probabilities.shape[1])
            own_best, own_words = top(log_probabilities, each)  # [N, each]
            grid = active.to_grid(scores[:, None] + own_best, fill=-torch.inf)
            scores, picks = grid.flatten(1).topk(beam)  # [B, beam]
            parents = active.to_grid(every_slot.slots[: len(active)]).gather(1, picks // each)
            words = own_words[parents, picks % each]
            prefixes = prefixes[parents]  # [B, beam, max_words]
            prefixes[:, :, position] = words

            ended = (words == tokenizer.end) | (position == max_words - 1)
            ended_scores, which = torch.where(ended, scores, -torch.inf).max(1)
            best = torch.where((ended_scores > best_scores)[:, None], prefixes[image, which], best)
            best_scores = torch.maximum(best_scores, ended_scores)

            going = scores > best_scores[:, None]  # a beam that has just ended is never above the best
            if not going.any():
                break
            if saves_launches(scores):
                active, scores = every_slot, torch.where(going, scores, -torch.inf)
            else:
                active = every_slot if going.all() else every_slot[going.flatten()]
            scores, words, prefixes, parents = map(active.from_grid, (scores, words, prefixes, parents))
            state = tuple(part.index_select(0, parents) for part in state)
            if not saves_launches(scores):
                active = replace(active, parents=parents)
    return _without_end(best, tokenizer.end)


def _without_end(captions: Tensor, end: int) -> list[list[int]]:
    return [caption[: [*caption, end].index(end)] for caption in captions.tolist()]
