"""Running a decoder over known captions, with no work spent on padding."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from topicap.inference.search import draw
from topicap.models.decoder import Step, Stepper
from topicap.models.fast.captions import Captions
from topicap.models.fast.loop_layers import one_gradient_product
from topicap.runtime.devices import send
from topicap.runtime.workers import weighed


def teacher_force(decoder: Stepper, memory: Any, captions: Captions, sampling: float = 0.0) -> list[Step]:
    """Every step's result. With chance `sampling`, a row reads a word that it drew itself."""
    steps: list[Step] = []
    with one_gradient_product(decoder):
        rows = captions.rows
        state = decoder.start(memory, rows)
        for word in decoder.read(captions.inputs).split(captions.alive):
            if len(word) < len(rows):
                rows, state = rows[: len(word)], tuple(part[: len(word)] for part in state)
            if sampling and steps:
                word = _with_own_words(decoder, word, steps[-1].output, sampling)
            steps.append(decoder.step(memory, rows, word, state))
            state = steps[-1].state
    return steps


def logits_of(decoder: Stepper, steps: Sequence[Step]) -> Tensor:
    """[T, words], in the order of `Captions.targets`, from one product."""
    return decoder.logits(torch.cat([step.output for step in steps]))


def word_loss(decoder: Stepper, steps: Sequence[Step], captions: Captions, smoothing: float = 0.0) -> Tensor:
    """Cross-entropy, averaged over the words of the whole batch."""
    loss = F.cross_entropy(logits_of(decoder, steps), captions.targets, label_smoothing=smoothing)
    return weighed(loss, len(captions.targets))


def mean_topics(steps: Sequence[Step], captions: Captions) -> Tensor:
    """[N, C], each caption's topics averaged over its real steps (prior knowledge, equation 9)."""
    topics = [topics for step in steps if step.attended for topics in step.attended.beside]
    return captions.mean_per_caption(torch.cat(topics))


def _with_own_words(decoder: Stepper, word: Tensor, previous_output: Tensor, sampling: float) -> Tensor:
    chosen = (torch.rand(len(word)) < sampling).nonzero().squeeze(1)  # on the host, so no GPU is awaited
    if len(chosen) == 0:
        return word
    chosen = send(chosen, word.device)
    with torch.no_grad():
        own = draw(decoder.logits(previous_output[chosen]))
    return word.index_copy(0, chosen, decoder.read(own))
