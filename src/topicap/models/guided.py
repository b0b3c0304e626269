"""The dual-LSTM decoder: equations 8 to 16 of the guided-attention paper."""

import math
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from topicap.models.attention import Prepared, build_attention
from topicap.models.classifier import TopicClassifier
from topicap.models.decoder import Decoder, Images, Sizes, State, Step
from topicap.models.kernels.captions import ActiveCaptions
from topicap.models.kernels.loop_layers import LoopEmbedding, LoopLinear
from topicap.models.kernels.ops import Dropout
from topicap.models.layers import LSTMCell, gate_projection
from topicap.models.order import OrderEmbeddings, OrderProjection
from topicap.models.settings import GuidedSettings
from topicap.runtime.matmul import Linear


class Balance(nn.Module):
    """A learned weight w in (0, 1), and the sum w · first + (1 - w) · second."""

    def __init__(self, start: float) -> None:
        super().__init__()
        self.logit = nn.Parameter(torch.zeros(()))
        self.set(start)

    def set(self, weight: float) -> None:
        nn.init.constant_(self.logit, math.log(weight / (1 - weight)))

    def get(self) -> float:
        return self.logit.sigmoid().item()

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        weight = self.logit.sigmoid()
        return weight * first + (1 - weight) * second


class Guide(nn.Module):
    """Frozen copies of the topic classifier and of the order embeddings' image and topic projections.

    They are trained before the decoder. They are stored inside it, so that a saved model needs only an
    image's features.
    """

    def __init__(self, classifier: dict[str, Any], order: dict[str, Any] | None, one_topic: bool) -> None:
        super().__init__()
        self.classifier = TopicClassifier(**classifier)
        self.ordered, self.one_topic = order is not None, one_topic
        if order:
            options = order["width"], order["absolute"], order.get("rectify", False)
            self.image = OrderProjection(order["pooled"], *options)
            self.topic = OrderProjection(order["topics"], *options)
        self.width = order["width"] if order else classifier["pooled"] + classifier["topics"]
        self.requires_grad_(False).eval()

    def take_projections(self, trained: OrderEmbeddings) -> None:
        """Copy the image and topic projections from trained order embeddings."""
        self.image.load_state_dict(trained.image.state_dict())
        self.topic.load_state_dict(trained.topic.state_dict())

    def train(self, mode: bool = True) -> Self:
        """Stay in eval mode, because the guide is frozen and must not use dropout."""
        return super().train(False)

    def forward(self, pooled: Tensor, given: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the embeddings O_i and O_t, or the pooled feature and topics if there are no embeddings.

        `given` replaces the classifier's prediction. It holds topic indices [B] or probabilities [B, topics].
        """
        if given is None:
            given = self.classifier(pooled).argmax(1) if self.one_topic else self.classifier(pooled).sigmoid()
        topics = (
            given if given.ndim == 2 else F.one_hot(given, self.classifier.to_topics.out_features).float()
        )
        return (self.image(pooled), self.topic(topics)) if self.ordered else (pooled, topics)


class Memory(NamedTuple):
    guiding_state: tuple[Tensor, Tensor]  # [B, W] each
    guiding_term: Tensor  # [B, W], the constant first term of z_t
    image_gates: Tensor  # [B, 4 W], the image's term in the core LSTM's gates
    image_temporal: Tensor | None  # [B, W], the image's term in equation 14
    regions: Prepared | None


class GuidedDecoder(Decoder[Memory]):
    """A guiding LSTM that reads the image and its topics once, and a core LSTM that writes the words.

    The paper's x_t is the word concatenated with the projected image. Each matrix that reads x_t is split
    into a word half and an image half, so that the image half is computed only once.
    """

    Settings = GuidedSettings

    def __init__(self, settings: GuidedSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        assert sizes.guide is not None
        width, word_width = settings.width, settings.word_width
        self.dropout = Dropout(settings.dropout)
        self.guide = Guide(**sizes.guide, one_topic=settings.one_topic)
        self.lam = Balance(0.5) if self.guide.ordered else None
        self.guiding_gates = nn.Linear(self.guide.width, 3 * width)

        self.embed_word = nn.Sequential(LoopEmbedding(sizes.words, word_width), self.dropout)
        self.embed_image = nn.Sequential(nn.Linear(sizes.pooled, word_width), self.dropout)
        self.word_gates, self.image_gates = (
            gate_projection(word_width, width),
            gate_projection(word_width, width),
        )
        self.core_lstm = LSTMCell(0, width)
        self.w_g, self.w_c = nn.Linear(width, width, bias=False), LoopLinear(width, width, bias=False)

        self.attends = settings.attention != "none"
        if self.attends:
            self.embed_region = nn.Sequential(nn.Linear(sizes.region, width), self.dropout)
            self.attention = build_attention(settings)
            self.w_x_word, self.w_x_image = (
                LoopLinear(word_width, width),
                nn.Linear(word_width, width, bias=False),
            )
            self.w_z = LoopLinear(width, width, bias=False)
            self.mu = Balance(settings.mu)
        self.mlp = nn.Sequential(Linear(width, settings.mlp_width), nn.ReLU(), self.dropout)
        self.to_words = LoopLinear(settings.mlp_width, sizes.words)

    def encode(self, images: Images) -> Memory:
        image, topic = self.guide(images.pooled, images.topics)
        guidance = self.lam(image, topic) if self.lam else torch.cat([image, topic], 1)  # eq. 8
        # Equation 9. One step from a zero state needs neither recurrent weights nor a forget gate.
        i, g, o = self.guiding_gates(guidance).chunk(3, 1)
        c = i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()

        x = self.embed_image(images.pooled)
        if not self.attends:
            return Memory((h, c), self.w_g(h), self.image_gates(x), None, None)
        regions = self.attention.prepare(self.embed_region(images.regions), images.mask)
        return Memory((h, c), self.w_g(h), self.image_gates(x), self.w_x_image(x), regions)

    def start(self, memory: Memory, active: ActiveCaptions) -> State:
        return tuple(active.of_image(part).to(self.to_words.weight.dtype) for part in memory.guiding_state)

    def read(self, words: Tensor) -> Tensor:
        x = self.embed_word(words)
        return torch.cat([self.word_gates(x), self.w_x_word(x)], 1) if self.attends else self.word_gates(x)

    def step(self, memory: Memory, active: ActiveCaptions, word: Tensor, state: State) -> Step:
        word_gates, word_temporal = word.tensor_split([4 * self.settings.width], 1)
        h, c = self.core_lstm([], *state, known=word_gates + active.of_image(memory.image_gates))  # eq. 11
        z = active.of_image(memory.guiding_term) + self.w_c(h)  # eq. 10
        if memory.regions is None or memory.image_temporal is None:
            return Step(z, (h, c), h)
        spatial = self.attention(z, active, memory.regions)  # eq. 12, with a tanh inside, and 13
        gate = word_temporal + active.of_image(memory.image_temporal) + self.w_z(z)
        temporal = c.tanh() * gate.sigmoid()  # eq. 14
        return Step(z + self.mu(spatial.vector, temporal), (h, c), h, spatial)  # eq. 15

    def logits(self, output: Tensor) -> Tensor:
        return self.to_words(self.mlp(output))  # eq. 16

    def logged_scalars(self) -> dict[str, float]:
        scalars = {}
        if self.lam:
            scalars["lambda"] = self.lam.get()
        if self.attends:
            scalars["mu"] = self.mu.get()
        return scalars
