"""A GRU that reads a caption into one vector."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from topicap.models.kernels.captions import Captions


class SentenceEncoder(nn.Module):
    def __init__(self, words: int, word_width: int, width: int) -> None:
        super().__init__()
        self.embed_word = nn.Embedding(words, word_width)
        self.gru = nn.GRU(word_width, width)

    def forward(self, captions: Captions, words: Tensor | None = None) -> Tensor:
        """The last state, for each slot of the captions' grid. `words` [T] may stand in for the targets."""
        embedded = self.embed_word(captions.targets if words is None else words)
        with torch.autocast("cuda", enabled=False):  # cuDNN would use fp16 even where bf16 was asked for
            _, last = self.gru(PackedSequence(embedded, torch.tensor(captions.batch_sizes)))
        return captions.active.to_grid(last[0]).flatten(0, 1)
