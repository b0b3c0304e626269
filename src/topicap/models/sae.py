"""The sentence auto-encoder of the prior-knowledge paper (section 3.3), and its use as a regulariser."""

import torch
from torch import Tensor, nn

from topicap.models.decoder import Decoder, State, Step, StepDecoder
from topicap.models.kernels.captions import ActiveCaptions, Captions
from topicap.models.kernels.loop_layers import LoopEmbedding, LoopLinear
from topicap.models.kernels.ops import gru_cell
from topicap.models.layers import SentenceEncoder
from topicap.runtime.matmul import Linear
from topicap.text.tokenizers import Vocabulary

EMBEDDING_NORM = 8.0  # the initial length of a tied embedding
# For `AutoEncoder.init_mirrored`:
WORD_SCALE = 0.1  # what one word adds to each entry of the state: little enough that tanh is almost linear
GATE_BIAS = 5.0  # sets the reset gates to 0.99 and the update gates to 0.01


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
    """A GRU encoder and a GRU decoder, joined by one vector.

    With `reverse`, the encoder reads a sentence from its end, as in Sutskever et al. With `tied`, one matrix
    embeds the words for both GRUs and is also the output layer. Both are off by default, because the models
    that topicap 0.1.0 stored have neither, and do not say so.
    """

    def __init__(self, words: int, width: int, reverse: bool = False, tied: bool = False) -> None:
        super().__init__()
        self.sizes = {"words": words, "width": width, "reverse": reverse, "tied": tied}
        self.reverse = reverse
        # The word that stands for a dropped one. An encoder with its own embeddings has an extra word for it.
        self.placeholder = Vocabulary.unknown if tied else words
        self.encoder = SentenceEncoder(words if tied else words + 1, width, width)
        self.decoder = SentenceDecoder(words, width)
        if tied:
            embeddings = self.decoder.to_words.weight
            nn.init.normal_(embeddings, std=EMBEDDING_NORM * width**-0.5)
            self.encoder.embed_word.weight = self.decoder.embed_word.weight = embeddings

    @torch.no_grad()
    def init_mirrored(self) -> None:
        """Initialise the decoder as the encoder's inverse. This needs `reverse` and `tied`.

        With the gates open and a small state, a GRU is almost linear. For a random rotation U and a word's
        scaled embedding x, the encoder then computes h ← U (h + x), and the decoder h ← Uᵀ (h - x). So the
        state is a stack: the encoder pushes the words, last word first, and the decoder pops them. The word
        on top is the only one that is not rotated, so the output layer's own embedding of it scores highest.
        """
        encoder, decoder = self.encoder.gru, self.decoder
        width = encoder.hidden_size
        rotation = nn.init.orthogonal_(torch.empty(width, width))
        scale = WORD_SCALE * width**0.5 / EMBEDDING_NORM

        # A GRU's matrices and biases have three blocks: the reset gate, the update gate and the new state.
        reset, update, new = (slice(block * width, (block + 1) * width) for block in range(3))
        weights = dict(encoder.named_parameters())
        weights["weight_ih_l0"][new], weights["weight_hh_l0"][new] = scale * rotation, rotation
        decoder.word_gates.weight[new], decoder.state_gates.weight[new] = -scale * rotation.T, rotation.T
        for bias in (weights["bias_ih_l0"], decoder.word_gates.bias):
            bias.zero_()
        for bias in (weights["bias_hh_l0"], decoder.state_gates.bias):
            bias[reset], bias[update], bias[new] = GATE_BIAS, -GATE_BIAS, 0.0

    def encode(self, captions: Captions, end: int, word_drop: float = 0.0) -> Tensor:
        """Return a vector for each caption. Each word except `end` is masked with probability `word_drop`."""
        words = _reversed_targets(captions) if self.reverse else captions.targets
        if word_drop:
            dropped = (torch.rand(len(words), device=words.device) < word_drop) & (words != end)
            words = words.masked_fill(dropped, self.placeholder)
        return self.encoder(captions, words)


def _reversed_targets(captions: Captions) -> Tensor:
    """Return `captions.targets` with each caption in reverse order, so that its end token comes first."""
    lengths = captions.sum_per_caption(torch.ones_like(captions.targets))
    mirrored = lengths[captions.caption] - 1 - captions.position
    return captions.padded(captions.targets)[captions.caption, mirrored]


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
