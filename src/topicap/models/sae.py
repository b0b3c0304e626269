"""The sentence auto-encoder of the prior-knowledge paper (section 3.3), and its use as a regulariser."""

import torch
from torch import Tensor, nn

from topicap.models.decoder import Decoder, State, Step, StepDecoder
from topicap.models.kernels.captions import ActiveCaptions, Captions
from topicap.models.kernels.loop_layers import LoopEmbedding, LoopLinear
from topicap.models.kernels.ops import gru_cell
from topicap.models.layers import SentenceEncoder
from topicap.runtime.matmul import Linear


class SentenceDecoder(StepDecoder[Tensor]):
    """A GRU decoder. `memory` is its initial state, with one vector for each slot of the captions' grid."""

    def __init__(self, words: int, width: int) -> None:
        super().__init__()
        self.embed_word: nn.Module = LoopEmbedding(words, width)
        self.word_gates, self.state_gates = LoopLinear(width, 3 * width), LoopLinear(width, 3 * width)
        self.to_words = Linear(width, words)

    def start(self, memory: Tensor, active: ActiveCaptions) -> State:
        return (memory.index_select(0, active.slots),)

    def read(self, words: Tensor) -> Tensor:
        return self.word_gates(self.embed_word(words))

    def step(self, memory: Tensor, active: ActiveCaptions, word: Tensor, state: State) -> Step:
        (h,) = state
        h = gru_cell(word, self.state_gates(h), h)
        return Step(h, (h,))


class AutoEncoder(nn.Module):
    def __init__(self, words: int, width: int) -> None:
        super().__init__()
        self.sizes = {"words": words, "width": width}
        self.placeholder = words  # the encoder knows one more word, which stands for a dropped one
        self.encoder = SentenceEncoder(words + 1, width, width)
        self.decoder = SentenceDecoder(words, width)

    def encode(self, captions: Captions, end: int, word_drop: float = 0.0) -> Tensor:
        """Return a vector for each caption. Each word except `end` is masked with probability `word_drop`."""
        words = captions.targets
        if word_drop:
            dropped = (torch.rand(len(words), device=words.device) < word_drop) & (words != end)
            words = words.masked_fill(dropped, self.placeholder)
        return self.encoder(captions, words)


class JointEmbedding(nn.Module):
    """An affine layer over a word's embeddings in the captioner and in the auto-encoder.

    At first it returns only the auto-encoder's embedding, which is the input that the pretrained GRU expects.
    """

    def __init__(self, captioner: Decoder, pretrained: nn.Module, width: int) -> None:
        super().__init__()
        self.captioner, self.pretrained = captioner.embed_word, pretrained
        self.affine = LoopLinear(captioner.settings.word_width + width, width)
        with torch.no_grad():
            self.affine.weight.zero_()[:, -width:].fill_diagonal_(1)
            self.affine.bias.zero_()

    def forward(self, words: Tensor) -> Tensor:
        return self.affine(torch.cat([self.captioner(words), self.pretrained(words)], 1))


class SAEBranch(nn.Module):
    """A pretrained sentence decoder that must reconstruct the caption from the captioner's state (Figure 3).

    The constructor modifies `pretrained` in place. The branch is used only in training, and the captioner is
    saved without it.
    """

    def __init__(self, captioner: Decoder, pretrained: SentenceDecoder, frozen: bool) -> None:
        super().__init__()
        width, captioner_width = pretrained.to_words.in_features, captioner.settings.width
        self.decoder = pretrained.requires_grad_(not frozen)
        self.decoder.embed_word = JointEmbedding(captioner, pretrained.embed_word, width)
        self.bridge = nn.Identity() if captioner_width == width else nn.Linear(captioner_width, width)
