"""Greedy decoding, sampling and beam search, for any decoder.

A caption has from one to `max_words` words, and never contains the unknown word. Results are token ids
without the end token. On a CPU, finished captions are dropped from the batch. On a GPU they keep their slots,
and whatever they generate after the end token is ignored.

Shapes in beam search: B images, G groups of K beams per image, N active beams. Unless `groups` is set,
G is 1.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from topicap.inference.settings import PLAIN, SearchSettings
from topicap.models.decoder import State, StepDecoder
from topicap.models.kernels.captions import ActiveCaptions
from topicap.models.kernels.loop_layers import step_loop
from topicap.models.kernels.ops import draw, top
from topicap.models.kernels.route import saves_launches
from topicap.runtime.devices import send
from topicap.text.tokenizers import Tokenizer

# Dividing by a temperature outside this range would overflow float32, and would change no sample.
MIN_TEMPERATURE, MAX_TEMPERATURE = 1e-30, 1e30
TIE_BREAK = 1e-7  # the lead that the greedy word gets over other words with the same logit
STOP_EVERY = 16  # the number of steps between two checks for captions that need not be continued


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
    should_stop: Callable[[list[int]], bool] | None = None,
    opening: Sequence[int] = (),
) -> list[list[Found]]:
    """Return each image's greedy caption or, if `settings` ask for sampling, `count` sampled captions.

    An image's random numbers depend only on `settings.seed` and on its entry in `image_seeds`, so the other
    images of the batch do not matter. By default that entry is the image's index in the batch.

    A caption ends early, within a few steps, once `should_stop` returns True for its tokens.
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
    parts = decoder, tokenizer, memory, images, count, max_words
    captions = _roll_out(*parts, choose, settings.no_repeat_ngram, totals, should_stop, opening)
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


def _start(
    decoder: StepDecoder, tokenizer: Tokenizer, memory: Any, active: ActiveCaptions, opening: Sequence[int]
) -> tuple[State, Tensor]:
    """Return the state and the next input of captions that all begin with the tokens `opening`.

    A search's results, probabilities and length limit cover only what follows the opening.
    """
    state, words = decoder.start(memory, active), torch.full_like(active.slots, tokenizer.start)
    for token in opening:
        _, state = decoder.next_logits(memory, active, words, state)
        words = torch.full_like(words, token)
    return state, words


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
    should_stop: Callable[[list[int]], bool] | None = None,
    opening: Sequence[int] = (),
) -> list[list[int]]:
    """Generate `per_image` captions for each image, with `choose` picking each word from the logits.

    If `totals` is given, each caption's log-probability is added to it in place.
    """
    active = ActiveCaptions.full(images, per_image, next(decoder.parameters()).device)
    captions = active.slots.new_full((len(active), max_words), tokenizer.end)
    state, words = _start(decoder, tokenizer, memory, active, opening)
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
            if should_stop:  # on a GPU, a stopped caption keeps its slot, and must get no more words
                words = words.masked_fill(~alive, tokenizer.end)
            captions[:, position].index_copy_(0, active.slots, words)
            alive = alive & (words != tokenizer.end)
            if should_stop and (position + 1) % STOP_EVERY == 0:
                written = without_end(captions[active.slots], tokenizer.end)
                alive &= ~alive.new_tensor(list(map(should_stop, written)))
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


# This cost already outweighs any word's log-probability. A larger one would round the scores away in float32.
MAX_DIVERSITY = 1e4


class _Finished:
    """The best finished captions of each group, ranked by log-probability / length ** penalty.

    An image has one group of beams, or several in diverse beam search.
    """

    def __init__(self, empty: Tensor, count: int, penalty: float) -> None:
        self.words, self.penalty = empty[:, None].repeat(1, count, 1), penalty  # [B G, count, max_words]
        self.ranks = torch.full(self.words.shape[:2], -torch.inf, device=empty.device)
        self.group = torch.arange(len(empty), device=empty.device)[:, None]

    def rank(self, scores: Tensor, length: int) -> Tensor:
        return scores / length**self.penalty if self.penalty else scores

    def add(self, words: Tensor, scores: Tensor, length: int) -> None:
        """Merge in newly finished captions, and keep the best. In a tie, the earlier caption stays."""
        ranks, order = torch.cat([self.ranks, self.rank(scores, length)], 1).sort(
            dim=1, descending=True, stable=True
        )
        count = self.ranks.shape[1]
        self.ranks, self.words = (
            ranks[:, :count],
            torch.cat([self.words, words], 1)[self.group, order[:, :count]],
        )

    def best(self, groups: int, end: int) -> list[list[Found]]:
        """Return each image's distinct captions: the best of each group, then the second best, and so on."""
        _, count, max_words = self.words.shape
        ranks = self.ranks.flatten().tolist()
        captions = without_end(self.words.flatten(0, 1), end)
        found = []
        for first in range(0, len(ranks), groups * count):
            # `index % count` is a caption's place within its group.
            indices = range(first, first + groups * count)
            ordered = sorted(indices, key=lambda index: (index % count, -ranks[index]))
            distinct = {
                tuple(captions[index]): ranks[index] for index in ordered if ranks[index] > -torch.inf
            }
            image = []
            for words, rank in list(distinct.items())[:count]:
                length = min(len(words) + 1, max_words)
                image.append(Found(list(words), rank * length**self.penalty))  # undo the length penalty
            found.append(image)
        return found


@torch.no_grad()
def beam_search(
    decoder: StepDecoder,
    tokenizer: Tokenizer,
    memory: Any,
    images: int,
    beam: int,
    max_words: int,
    settings: SearchSettings = PLAIN,
    count: int = 1,
    opening: Sequence[int] = (),
    exhaustive: bool = True,
) -> list[list[Found]]:
    """Return the `count` best captions of each image. A beam's score is the sum of its log-probabilities.

    Each step keeps a group's K best continuations, and a caption that ends leaves the beam. Scores can only
    fall, so a beam that can no longer outrank the finished captions is dropped, which changes no result.

    With a length penalty, though, any beam could still win by adding likely words up to the length limit,
    which is slow and rewards loops. Unless the search is `exhaustive`, a beam is therefore dropped once it
    could not win by ending at the next step.
    """
    device, groups = next(decoder.parameters()).device, settings.groups
    width, group = beam // groups, torch.arange(images * groups, device=device)
    active = ActiveCaptions(group * width, images, beam)  # each group starts with a single beam
    every_slot = ActiveCaptions.full(images, beam, device)
    state, words = _start(decoder, tokenizer, memory, active, opening)
    scores = torch.zeros(len(group), device=device)
    prefixes = group.new_full((len(group), max_words), tokenizer.end)
    finished = _Finished(prefixes, count, settings.length_penalty)

    with step_loop(decoder):
        for position in range(max_words):
            logits, state = decoder.next_logits(memory, active, words, state)
            log_probabilities = forbid(logits.float().log_softmax(1), tokenizer, position)
            if settings.no_repeat_ngram:
                forbid_repeats(log_probabilities, prefixes[:, :position], settings.no_repeat_ngram)

            # An image's best continuations are among each beam's own best, so compare only those.
            each = min(beam, log_probabilities.shape[1])
            own_best, own_words = top(log_probabilities, each)  # [N, each]
            grid = active.to_grid(scores[:, None] + own_best, fill=-torch.inf).view(len(group), -1)
            if groups == 1:
                scores, picks = grid.topk(width)  # [B G, K]
            else:
                picks = _diverse_picks(grid, active.to_grid(own_words), width, settings)
                scores = grid.gather(1, picks)
            parents = active.to_grid(every_slot.slots[: len(active)]).view(-1, width).gather(1, picks // each)
            words = own_words[parents, picks % each]
            prefixes = prefixes[parents]  # [B G, K, max_words]
            prefixes[:, :, position] = words

            ended = words == tokenizer.end
            if position == max_words - 1:
                finished.add(prefixes, scores, max_words)
                break
            finished.add(prefixes, torch.where(ended, scores, -torch.inf), position + 1)
            scores = scores.masked_fill(ended, -torch.inf)
            alive = finished.rank(scores, max_words if exhaustive else position + 2) > finished.ranks[:, -1:]
            if not alive.any():
                break
            if groups > 1:  # keep beams that cannot win, because they still affect the later groups
                alive = scores > -torch.inf
            if saves_launches(scores):
                active, scores = every_slot, torch.where(alive, scores, -torch.inf)
            else:
                active = every_slot if alive.all() else every_slot[alive.flatten()]
            scores, words, prefixes, parents = map(active.from_grid, (scores, words, prefixes, parents))
            state = tuple(part.index_select(0, parents) for part in state)
            if not saves_launches(scores):
                active = replace(active, parents=parents)
    return finished.best(groups, tokenizer.end)


def _diverse_picks(scores: Tensor, words: Tensor, width: int, settings: SearchSettings) -> Tensor:
    """Return the indices of each group's continuations, by diverse beam search (Vijayakumar et al., 2016).

    A word is penalised by `diversity` for each beam of an earlier group that chose it at this step. The
    penalty affects only the choice, and is not added to the beam's score.
    """
    scores, words = (part.view(len(words), settings.groups, -1) for part in (scores, words))
    taken, picks = words[:, 0, :0], []
    for own_scores, own_words in zip(scores.unbind(1), words.unbind(1), strict=True):
        cost = min(settings.diversity, MAX_DIVERSITY) * (own_words[:, :, None] == taken[:, None]).sum(2)
        best, own_picks = (own_scores - cost).topk(width)
        taken = torch.cat([taken, own_words.gather(1, own_picks).masked_fill(best == -torch.inf, -1)], 1)
        picks.append(own_picks)
    return torch.stack(picks, 1).flatten(0, 1)
