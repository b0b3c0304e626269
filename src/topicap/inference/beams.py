"""Beam search for any decoder, with a length penalty and diverse groups of beams.

Shapes: B images, G groups of K beams per image, N active beams. Unless `groups` is set, G is 1.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from topicap.inference.search import Found, forbid, forbid_repeats, without_end
from topicap.inference.settings import PLAIN, SearchSettings
from topicap.models.decoder import StepDecoder
from topicap.models.kernels.captions import ActiveCaptions
from topicap.models.kernels.loop_layers import step_loop
from topicap.models.kernels.ops import top
from topicap.models.kernels.route import saves_launches
from topicap.text.tokenizers import Tokenizer

# This cost already outweighs any word's log-probability. A larger one would round the scores away in float32.
MAX_DIVERSITY = 1e4


class _Finished:
    """The best finished captions of each group, ranked by log-probability / length ** penalty."""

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
) -> list[list[Found]]:
    """Return the `count` best captions of each image. A beam's score is the sum of its log-probabilities.

    Each step keeps a group's K best continuations, and a caption that ends leaves the beam. Scores can only
    fall, so a beam that can no longer outrank the finished captions is dropped, which changes no result.
    """
    device, groups = next(decoder.parameters()).device, settings.groups
    width, group = beam // groups, torch.arange(images * groups, device=device)
    active = ActiveCaptions(group * width, images, beam)  # each group starts with a single beam
    every_slot = ActiveCaptions.full(images, beam, device)
    state, words = decoder.start(memory, active), torch.full_like(group, tokenizer.start)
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
            alive = finished.rank(scores, max_words) > finished.ranks[:, -1:]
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
