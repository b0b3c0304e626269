"""Order embeddings of images, captions and topics: equations 2 to 7 of the guided-attention paper.

The order is image ≥ caption ≥ topic, coordinate by coordinate.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from topicap.models.kernels.captions import Captions
from topicap.models.layers import SentenceEncoder

BLOCK = {"cpu": 2**18}  # elements in a block of differences; this many fit in a CPU's cache
LARGE_BLOCK = 2**26


class OrderProjection(nn.Linear):
    """A linear map followed by L2 normalisation (equations 2 to 4)."""

    def __init__(self, in_features: int, width: int, absolute: bool, rectify: bool = False) -> None:
        super().__init__(in_features, width, bias=False)
        self.absolute, self.rectify = absolute, rectify

    def forward(self, inputs: Tensor) -> Tensor:
        embedded = super().forward(inputs)
        embedded = embedded.to(self.weight.dtype)  # violations are too small for half precision
        embedded = F.normalize(embedded.abs() if self.absolute else embedded, dim=1)
        return embedded.relu() if self.rectify else embedded


class OrderEmbeddings(nn.Module):
    """Three encoders that embed images, topics and captions in one space."""

    def __init__(
        self,
        pooled: int,
        topics: int,
        words: int,
        width: int,
        word_width: int,
        absolute: bool,
        rectify: bool = False,
    ) -> None:
        super().__init__()
        self.image = OrderProjection(pooled, width, absolute, rectify)  # eq. 2
        self.topic = OrderProjection(topics, width, absolute, rectify)  # eq. 3
        self.encoder = SentenceEncoder(words, word_width, width)
        self.sentence = OrderProjection(width, width, absolute, rectify)
        nn.init.uniform_(self.encoder.embed_word.weight, -0.1, 0.1)

    def caption(self, captions: Captions) -> Tensor:
        return self.sentence(self.encoder(captions))  # eq. 4


def violation(upper: Tensor, lower: Tensor) -> Tensor:
    """Return ‖max(0, lower - upper)‖² over the last dimension, which is equation 5 without its sign."""
    return (lower - upper).relu().square().sum(-1)


@torch.no_grad()
def all_violations(upper: Tensor, lower: Tensor) -> Tensor:
    """Return the violation of every pair: [X, D], [Y, D] -> [X, Y].

    It works in blocks, so that the X × Y × D differences are never in memory at once.
    """
    pairs = max(1, BLOCK.get(upper.device.type, LARGE_BLOCK) // upper.shape[1])
    down = min(len(upper), 8)
    across = max(1, pairs // down)
    result = upper.new_empty(len(upper), len(lower))
    for y in range(0, len(lower), across):
        for x in range(0, len(upper), down):
            excess = (lower[None, y : y + across] - upper[x : x + down, None]).relu_()
            result[x : x + down, y : y + across] = torch.linalg.vector_norm(excess, dim=2)
    return result.square_()


def ranking_loss(upper: Tensor, lower: Tensor, image: Tensor, margin: float) -> Tensor:
    """Return the hinge loss of equation 6, averaged over a batch of matching pairs [N, D].

    The other pairs of the batch are the negatives, except those that have the same value in `image`.
    """
    similarity = -violation(upper[:, None], lower[None])  # eq. 5; [N, N]
    true = similarity.diagonal()
    other_upper = (margin - true[None] + similarity).relu()
    other_lower = (margin - true[:, None] + similarity).relu()
    return ((other_upper + other_lower) * (image[:, None] != image[None])).sum() / len(image)


def order_losses(
    images: Tensor,
    captions: Tensor,
    topics: Tensor,
    image: Tensor,
    margin: float,
    topic_weight: float = 1.0,
    topic: Tensor | None = None,
) -> dict[str, Tensor]:
    """Return the loss of equation 7 under the key `loss`, and its three terms.

    If each caption has a single `topic`, pairs with the same topic do not count as negatives in the two topic
    terms.
    """
    same = image if topic is None else topic
    terms = {
        "image_caption": ranking_loss(images, captions, image, margin),
        "image_topic": ranking_loss(images, topics, same, margin),
        "caption_topic": ranking_loss(captions, topics, same, margin),
    }
    own, *of_topics = terms.values()
    return {"loss": torch.stack([own, *(topic_weight * term for term in of_topics)]).sum(), **terms}
