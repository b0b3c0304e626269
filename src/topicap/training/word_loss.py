"""The cross-entropy of a batch of captions."""

import torch.nn.functional as F
from torch import Tensor

from topicap.models.kernels.captions import Captions
from topicap.runtime.workers import weighted


def word_loss(logits: Tensor, captions: Captions, smoothing: float = 0.0) -> Tensor:
    """Averaged over the words of the whole batch, across all workers."""
    loss = F.cross_entropy(logits, captions.targets, label_smoothing=smoothing)
    return weighted(loss, len(captions.targets))
