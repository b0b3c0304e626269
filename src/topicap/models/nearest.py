"""A baseline that copies the consensus caption of the nearest training images (Devlin et al., 2015).

Each token of this decoder is a whole training caption, so it writes one token and then ends.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from topicap.metrics.cider import CiderD
from topicap.metrics.words import scored_words
from topicap.models.decoder import Decoder, Images, Sizes, State, Step
from topicap.models.kernels.captions import ActiveCaptions
from topicap.models.kernels.route import without_autocast
from topicap.models.settings import NearestSettings
from topicap.text.tokenizers import WholeCaptions
from topicap.text.words import Language

NEVER = -torch.inf  # the logit of a caption that no neighbour has, and of any second caption
SHARPNESS = 10.0  # the inverse temperature of the softmax that weighs neighbours by cosine similarity


class Nearest(Decoder[Tensor]):
    """A decoder whose memory is a logit for each training caption: its CIDEr against the neighbours."""

    Settings = NearestSettings

    def __init__(self, settings: NearestSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        assert sizes.captions
        self.captions, self.neighbours = sizes.captions, min(settings.neighbours, len(sizes.captions))
        self.tokenizer = WholeCaptions.of(self.captions)
        self.pooled = nn.Parameter(
            torch.zeros(len(self.captions), sizes.pooled)
        )  # set by `remember`, not trained

    @torch.no_grad()
    def remember(self, pooled: Iterable[np.ndarray]) -> None:
        """Store the pooled features of the training images, given in the order of their captions."""
        self.pooled.copy_(F.normalize(torch.from_numpy(np.stack(list(pooled))).float(), dim=1))

    @cached_property
    def _scoring(self) -> tuple[list[list[list[str]]], CiderD]:
        """Return the tokenized training captions, and a CIDEr-D scorer that has them as its references."""
        language = Language.detect(self.tokenizer.words)
        words = [[scored_words(text, language) for text in texts] for texts in self.captions]
        return words, CiderD(words)

    def encode(self, images: Images) -> Tensor:
        with without_autocast(images.pooled):
            cosines, nearest = (F.normalize(images.pooled, dim=1) @ self.pooled.detach().T).topk(
                self.neighbours
            )
        words, cider = self._scoring
        logits = torch.full((len(images), len(self.tokenizer)), NEVER)
        for own, neighbours, votes in zip(
            logits, nearest.tolist(), (SHARPNESS * cosines).softmax(1).cpu().numpy(), strict=True
        ):
            offered = {
                text: tokens
                for n in neighbours
                for text, tokens in zip(self.captions[n], words[n], strict=True)
            }
            pairs = [tokens for tokens in offered.values() for _ in neighbours]
            consensus = cider.score(pairs, neighbours * len(offered)).reshape(len(offered), -1) @ votes
            own[self.tokenizer.encode(list(offered))] = torch.from_numpy(consensus).float()
        return logits.to(images.pooled.device)

    def start(self, memory: Tensor, active: ActiveCaptions) -> State:
        return ()

    def read(self, words: Tensor) -> Tensor:
        return words

    def step(self, memory: Tensor, active: ActiveCaptions, word: Tensor, state: State) -> Step:
        ends = torch.full_like(memory[0], NEVER).index_fill_(0, word.new_tensor(self.tokenizer.end), 0)
        return Step(torch.where((word == self.tokenizer.start)[:, None], active.of_image(memory), ends), ())

    def logits(self, output: Tensor) -> Tensor:
        return output
