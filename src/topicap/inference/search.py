"""Greedy decoding, sampling and beam search, each written once for every decoder.

A caption has from one to `max_words` words, and never the unknown word. Results are word numbers without
the end token. Rows that can no longer matter are dropped from the batch as a search goes.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from topicap.models.decoder import Stepper
from topicap.models.fast.active import Rows
from topicap.models.fast.loop_layers import one_gradient_product
from topicap.text.vocabulary import END, UNKNOWN


def forbid(scores: Tensor, position: int) -> Tensor:
    """Rule out, in place, the words that cannot come at this position."""
    scores[:, UNKNOWN] = -torch.inf
    if position == 0:
        scores[:, END] = -torch.inf
    return scores


def draw(logits: Tensor) -> Tensor:
    """One word a row, from the softmax. `torch.multinomial` would spend a random number on every word."""
    cumulative = logits.float().softmax(1).cumsum_(1)
    total = cumulative[:, -1:]
    point = (1 - torch.rand_like(total)) * total  # in (0, total], so no word of probability 0 is hit
    return torch.searchsorted(cumulative, point).squeeze(1).clamp_(max=logits.shape[1] - 1)


class Samples(NamedTuple):
    captions: list[list[int]]
    surprise: Tensor  # [N], each caption's -log probability, with its end token if it has one
    greedy: list[list[int]]  # one an image, if they were asked for


@torch.no_grad()
def greedy(decoder: Stepper, memory: Any, images: int, max_words: int) -> list[list[int]]:
    return _roll_out(decoder, memory, images, 1, max_words, lambda logits, _: logits.argmax(1))


def sample(
    decoder: Stepper, memory: Any, images: int, per_image: int, max_words: int, with_greedy: bool = False
) -> Samples:
    """`per_image` captions of the first image, then of the second, and so on.

    The pass that draws them is the one that is differentiated. It drops finished rows and makes one
    gradient product, so it costs what teacher forcing would, and no second pass is needed. Each image's
    greedy caption can ride along as one more row: a pass of its own would read every weight again.
    """
    slots, surprises, each = [], [], per_image + with_greedy

    def choose(logits: Tensor, rows: Rows) -> Tensor:
        words, drawn = logits.argmax(1), rows.slots % each < per_image
        words[drawn] = draw(logits.detach()[drawn])
        slots.append(rows.slots)
        surprises.append(F.cross_entropy(logits, words, reduction="none"))
        return words

    with one_gradient_product(decoder):
        captions = _roll_out(decoder, memory, images, each, max_words, choose)
    totals = surprises[0].new_zeros(len(captions)).index_add(0, torch.cat(slots), torch.cat(surprises))
    return Samples(
        [caption for slot, caption in enumerate(captions) if slot % each < per_image],
        totals.view(images, each)[:, :per_image].flatten(),
        captions[per_image::each] if with_greedy else [],
    )


def _roll_out(
    decoder: Stepper,
    memory: Any,
    images: int,
    per_image: int,
    max_words: int,
    choose: Callable[[Tensor, Rows], Tensor],
) -> list[list[int]]:
    rows = Rows.full(images, per_image, next(decoder.parameters()).device)
    captions = rows.slots.new_full((len(rows), max_words), END)
    state, words = decoder.start(memory, rows), torch.full_like(rows.slots, END)
    for position in range(max_words):
        step = decoder.step(memory, rows, _read(decoder, words), state)
        words, state = choose(forbid(decoder.logits(step.output), position), rows), step.state
        captions[rows.slots, position] = words
        going = (words != END).nonzero().squeeze(1)
        if len(going) == 0:
            break
        if len(going) < len(rows):
            rows, words = rows[going], words[going]
            state = tuple(part.index_select(0, going) for part in state)
    return _without_end(captions)


@torch.no_grad()
def beam_search(decoder: Stepper, memory: Any, images: int, beam: int, max_words: int) -> list[list[int]]:
    """For each image, the likeliest caption found; its score is the sum of its log-probabilities.

    Each step keeps an image's `beam` best continuations. One that ends leaves the beam. Scores only fall,
    so one that is already below the image's best finished caption is dropped, which changes no result.
    """
    device = next(decoder.parameters()).device
    image = torch.arange(images, device=device)
    rows = Rows(image * beam, images, beam)
    state, words = decoder.start(memory, rows), torch.full_like(image, END)
    scores, prefixes = torch.zeros(images, device=device), image.new_full((images, max_words), END)
    best_scores, best = torch.full_like(scores, -torch.inf), prefixes.clone()

    for position in range(max_words):
        step = decoder.step(memory, rows, _read(decoder, words), state)
        log_probabilities = forbid(decoder.logits(step.output).float().log_softmax(1), position)

        # An image's best continuations are among each row's own best, so only those meet in the grid.
        each = min(beam, log_probabilities.shape[1])
        top, top_words = log_probabilities.topk(each)  # [N, each]
        scores, picks = (
            rows.to_grid(scores[:, None] + top, fill=-torch.inf).flatten(1).topk(beam)
        )  # [B, beam]
        parents = rows.to_grid(torch.arange(len(rows), device=device)).gather(1, picks // each)
        words = top_words[parents, picks % each]
        prefixes = prefixes[parents]  # [B, beam, max_words]
        prefixes[:, :, position] = words

        ended = (words == END) | (position == max_words - 1)
        ended_scores, which = scores.masked_fill(~ended, -torch.inf).max(1)
        best = torch.where((ended_scores > best_scores)[:, None], prefixes[image, which], best)
        best_scores = torch.maximum(best_scores, ended_scores)

        rows = Rows((~ended & (scores > best_scores[:, None])).flatten().nonzero().squeeze(1), images, beam)
        if len(rows) == 0:
            break
        scores, words, prefixes, parents = map(rows.from_grid, (scores, words, prefixes, parents))
        state = tuple(part.index_select(0, parents) for part in step.state)
        rows = replace(rows, parents=parents)
    return _without_end(best)


def _read(decoder: Stepper, words: Tensor) -> Tensor:
    """Many rows have just written the same word. Without dropout, it is read once for them all."""
    if decoder.training:
        return decoder.read(words)
    distinct, places = words.unique(return_inverse=True)
    return decoder.read(distinct).index_select(0, places)


def _without_end(captions: Tensor) -> list[list[int]]:
    return [[word for word in caption if word != END] for caption in captions.tolist()]
