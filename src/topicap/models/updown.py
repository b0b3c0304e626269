"""Up-Down (Anderson et al., 2018): an attention LSTM chooses regions, a language LSTM chooses words."""

from typing import NamedTuple

from torch import Tensor

from topicap.models.attention import Prepared, build_attention
from topicap.models.decoder import Decoder, Images, Sizes, State, Step
from topicap.models.kernels.captions import ActiveCaptions
from topicap.models.kernels.loop_layers import LoopLinear
from topicap.models.kernels.ops import Dropout
from topicap.models.layers import LSTMCell, feature_embedding, gate_projection, mean_region, word_embedding
from topicap.models.settings import UpDownSettings


class Memory(NamedTuple):
    mean_gates: Tensor  # [B, 4 W], the mean region's part of the attention LSTM's gates
    regions: Prepared


class UpDown(Decoder[Memory]):
    Settings = UpDownSettings

    def __init__(self, settings: UpDownSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width, dropout = settings.width, settings.dropout
        self.embed_word = word_embedding(sizes.words, settings.word_width, dropout)
        self.embed_region = feature_embedding(sizes.region, width, dropout)
        self.embed_mean = feature_embedding(sizes.region, width, dropout)

        # The attention LSTM reads [language state, mean region, word]; the last two are known in advance.
        self.attention_lstm = LSTMCell(width, width)
        self.mean_gates = gate_projection(width, width)
        self.word_gates = gate_projection(settings.word_width, width)

        self.attention = build_attention(settings)
        self.language_lstm = LSTMCell(2 * width + self.attention.topics, width)
        self.dropout = Dropout(dropout)
        self.to_words = LoopLinear(width, sizes.words)

    def encode(self, images: Images) -> Memory:
        mean = self.embed_mean(mean_region(images.regions, images.mask))
        return Memory(
            self.mean_gates(mean), self.attention.prepare(self.embed_region(images.regions), images.mask)
        )

    def start(self, memory: Memory, active: ActiveCaptions) -> State:
        return (self.to_words.weight.new_zeros(len(active), self.settings.width),) * 4

    def read(self, words: Tensor) -> Tensor:
        return self.word_gates(self.embed_word(words))

    def step(self, memory: Memory, active: ActiveCaptions, word: Tensor, state: State) -> Step:
        h1, c1, h2, c2 = state
        h1, c1 = self.attention_lstm([h2], h1, c1, word + active.of_image(memory.mean_gates), active)
        attended = self.attention(h1, active, memory.regions)
        # With CLTA, the topics are an extra input (prior-knowledge paper, eq. 11).
        h2, c2 = self.language_lstm([attended.vector, h1, *attended.extra_inputs], h2, c2)
        return Step(h2, (h1, c1, h2, c2), h2, attended)

    def logits(self, output: Tensor) -> Tensor:
        return self.to_words(self.dropout(output))
