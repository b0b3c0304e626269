"""Letting a captioner reuse the training captions of similar images, for datasets whose captions repeat.

Aerial images or X-rays often have a few standard sentences for each kind of picture. A few hundred examples
are too few for a language model to learn which picture gets which, but enough for a linear model. So a
caption's probability is a mixture:

    P(caption | image) = share · P_similar(caption | image) + (1 - share) · P_decoder(caption | image)

P_similar covers only the training captions. Ridge regression predicts a caption's tf-idf vector from the
image's pooled feature, and a softmax favours the captions that agree with the prediction. `share` is fitted
on the validation captions, and is zero unless some of those are word for word among the training captions.

Shapes: B images, C distinct training captions, K of them for each image, N active captions, D features.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from topicap.io.files import atomic, check_format
from topicap.models.decoder import Decoder, Images, State, Step
from topicap.models.kernels.captions import ActiveCaptions
from topicap.models.kernels.route import without_autocast

FORMAT = 1
Caption = tuple[int, ...]  # token ids, of which the last is the end token
# These two were chosen by leave-one-out validation on the training images of UC Merced.
RIDGE, SHARPNESS = 0.1, 15.0
CANDIDATES = 16  # K
MAX_CAPTIONS = 20_000  # only the most frequent are kept
MAX_SHARE = 0.9  # the decoder always gets a say


class SimilarCaptions(nn.Module):
    """The training captions, and the linear model that gives each a probability for an image."""

    tokens: Tensor  # [C, longest], padded with the end token
    mean: Tensor  # [D], of the training images' features
    deviation: Tensor  # [D]
    weight: Tensor  # [C, D]
    bias: Tensor  # [C]
    share: Tensor  # a scalar

    def __init__(self, **tensors: Tensor) -> None:
        super().__init__()
        for name in ("tokens", "mean", "deviation", "weight", "bias", "share"):
            self.register_buffer(name, tensors[name])

    @classmethod
    def fit(cls, pooled: Tensor, captions: Sequence[Sequence[Caption]], end: int) -> Self:
        """Learn from the training images' features [images, D] and their captions. `share` starts at zero."""
        counts = Counter(caption for own in captions for caption in own)
        numbers = {caption: n for n, (caption, _) in enumerate(counts.most_common(MAX_CAPTIONS))}
        written = _sparse_rows([[numbers[c] for c in own if c in numbers] for own in captions], len(numbers))
        written = written * torch.tensor([1 / len(own) for own in captions])[:, None]  # [images, C]

        # Each caption becomes a unit vector of tf-idf weights, with a column for each token.
        bags = _sparse_rows(list(numbers), max(map(max, numbers)) + 1)
        frequency = written.t() @ torch.ones(len(captions), 1) / len(captions)  # [C, 1]
        idf = -(bags.t() @ frequency + 1 / len(captions)).log().clamp(max=0)  # [tokens, 1]
        bags = bags * idf.T * (bags @ idf.square()).clamp(min=1e-12).rsqrt()

        mean, deviation = pooled.mean(0), pooled.std(0, correction=0).clamp(min=1e-6)
        inputs = F.normalize((pooled - mean) / deviation, dim=1)
        covariance = inputs.T @ inputs + RIDGE * torch.eye(inputs.shape[1])
        to_tokens = torch.linalg.solve(covariance, (bags.t() @ (written.t() @ inputs)).T).T  # [tokens, D]
        return cls(
            tokens=pad_sequence(list(map(torch.tensor, numbers)), batch_first=True, padding_value=end),
            mean=mean,
            deviation=deviation,
            weight=SHARPNESS * (bags @ to_tokens),
            bias=SHARPNESS * (bags @ (bags.t() @ frequency)).squeeze(1),
            share=torch.tensor(0.0),
        )

    def forward(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """Return each image's likeliest training captions [B, K, longest], and P_similar of each [B, K]."""
        with without_autocast(pooled):
            inputs = F.normalize((pooled - self.mean) / self.deviation, dim=1)
            scores, best = F.linear(inputs, self.weight, self.bias).topk(min(CANDIDATES, len(self.tokens)))
        return self.tokens[best], scores.softmax(1)

    def probability(self, pooled: Tensor, captions: Sequence[Sequence[Caption]]) -> list[float]:
        """Return P_similar of each of the images' captions, in order."""
        tokens, probabilities = (part.tolist() for part in self(pooled))
        found = []
        for own, candidates, chances in zip(captions, tokens, probabilities, strict=True):
            for caption in own:
                pairs = zip(candidates, chances, strict=True)
                found.append(
                    sum(chance for other, chance in pairs if tuple(other[: len(caption)]) == caption)
                )
        return found

    def fit_share(self, similar: Tensor, decoder_log_probability: Tensor) -> Tensor:
        """Set `share` to the value that explains some captions best, and return their log-probabilities.

        The arguments are P_similar and log P_decoder of those captions, which must not be training ones.
        """
        shares = torch.linspace(0, MAX_SHARE, 10)[:, None]
        mixed = torch.logaddexp((shares * similar).log(), (1 - shares).log() + decoder_log_probability)
        best = mixed.sum(1).argmax()
        self.share.fill_(shares[best, 0].item())
        return mixed[best]

    def save(self, path: Path) -> None:
        tensors = {name: value.cpu().contiguous() for name, value in self.state_dict().items()}
        with atomic(path) as scratch:
            save_file(tensors, scratch, {"format": str(FORMAT)})

    @classmethod
    def load(cls, path: Path) -> Self:
        with safe_open(path, "pt") as file:
            check_format(path, int(file.metadata()["format"]), FORMAT)
        return cls(**load_file(path))


def _sparse_rows(rows: Sequence[Sequence[int]], width: int) -> Tensor:
    """Return a sparse matrix that has a one in each of the columns that a row lists."""
    places = [(number, column) for number, row in enumerate(rows) for column in set(row)]
    ones, size = torch.ones(len(places)), (len(rows), width)
    return torch.sparse_coo_tensor(torch.tensor(places).T, ones, size, check_invariants=True).coalesce()


class Memory(NamedTuple):
    of_decoder: Any
    tokens: Tensor  # [B, K, longest]
    priors: Tensor  # [B, K + 1], the mixture's weight of each training caption, and last of the decoder


class WithSimilarCaptions(Decoder[Memory]):
    """The mixture, word by word, for any search.

    By Bayes' rule, each word that is written multiplies a component's weight by its probability of that word.
    So a training caption counts only for as long as the caption being written agrees with it.
    """

    def __init__(self, decoder: Decoder, similar: SimilarCaptions) -> None:
        super().__init__(decoder.settings, decoder.sizes)
        self.decoder, self.similar = decoder, similar

    def encode(self, images: Images) -> Memory:
        tokens, probabilities = self.similar(images.pooled)
        # A training caption would ignore an image's known facts, or another instruction.
        has_usual_prompt = [not prompt for prompt in images.prompts or [None] * len(images)]
        share = self.similar.share * probabilities.new_tensor(has_usual_prompt)[:, None]
        priors = torch.cat([share * probabilities, 1 - share], 1)
        return Memory(self.decoder.encode(images), tokens, priors)

    def start(self, memory: Memory, active: ActiveCaptions) -> State:
        """Add the number of words written, the components' log weights, and the decoder's last prediction."""
        log_weights = active.of_image(memory.priors).log()
        position = torch.zeros_like(active.slots)
        return (*self.decoder.start(memory.of_decoder, active), position, log_weights, log_weights[:, :0])

    def step(self, memory: Memory, active: ActiveCaptions, word: Tensor, state: State) -> Step:
        raise NotImplementedError("The decoder takes its own steps, in `next_logits`.")

    def next_logits(
        self, memory: Memory, active: ActiveCaptions, words: Tensor, state: State
    ) -> tuple[Tensor, State]:
        *own_state, position, log_weights, predicted = state

        def candidates_at(place: Tensor) -> Tensor:
            return memory.tokens[active.image, :, place.clamp(max=memory.tokens.shape[2] - 1)]  # [N, K]

        if predicted.numel():
            agrees = (candidates_at(position - 1) == words[:, None]).float()
            log_weights = log_weights + torch.cat([agrees.log(), predicted.gather(1, words[:, None])], 1)
        logits, next_state = self.decoder.next_logits(memory.of_decoder, active, words, tuple(own_state))
        predicted, weights = logits.float().log_softmax(1), log_weights.softmax(1)
        copied = torch.zeros_like(predicted).scatter_add_(1, candidates_at(position), weights[:, :-1])
        mixed = torch.logaddexp(copied.log(), log_weights.log_softmax(1)[:, -1:] + predicted)
        return mixed, (*next_state, position + 1, log_weights, predicted)
