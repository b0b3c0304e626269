"""The sentence auto-encoder of the prior-knowledge paper (section 3.3), and its use as a regulariser."""

import torch
from torch import Tensor, nn

from topicap.models.decoder import Decoder, State, Step, StepDecoder
from topicap.models.kernels.active import ActiveCaptions
from topicap.models.kernels.captions import Captions
from topicap.models.kernels.cells import gru_cell
from topicap.models.kernels.loop_layers import LoopEmbedding, LoopLinear
from topicap.models.sentence_encoder import SentenceEncoder
from topicap.runtime.products import Linear


class SentenceDecoder(StepDecoder[Tensor]):
    """A GRU. Its memory is its first state, one for each slot of the captions' grid."""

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
        """Each word but the `end` token is replaced by the placeholder with chance `word_drop`."""
        words = captions.targets
        if word_drop:
            dropped = (torch.rand(len(words), device=words.device) < word_drop) & (words != end)
            words = words.masked_fill(dropped, self.placeholder)
        return self.encoder(captions, words)


class JointEmbedding(nn.Module):
    """One affine layer over the captioner's and the auto-encoder's embeddings of a word.

    It starts as the auto-encoder's alone, which is the input that the pretrained GRU knows.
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
    """Figure 3: a pretrained sentence decoder that must rewrite the caption from one state of the captioner.

    It takes `pretrained` over. The captioner holds no reference to it, and is saved without it.
    """

    def __init__(self, captioner: Decoder, pretrained: SentenceDecoder, frozen: bool) -> None:
        super().__init__()
        width, captioner_width = pretrained.to_words.in_features, captioner.settings.width
        self.decoder = pretrained.requires_grad_(not frozen)
        self.decoder.embed_word = JointEmbedding(captioner, pretrained.embed_word, width)
        self.bridge = nn.Identity() if captioner_width == width else nn.Linear(captioner_width, width)
