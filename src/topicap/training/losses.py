"""The terms of a captioner's loss, and their weighted sum.

With the two built-in terms, the sum is equation 13 of the prior-knowledge paper:

    λ · caption loss + (1 - λ) · auto-encoder loss + γ · KL

Each of the user's terms in `xe.losses` is multiplied by its weight and added to that.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import torch.nn.functional as F
from torch import Tensor, nn

from topicap.io.errors import InputError
from topicap.models.clta import topic_divergence
from topicap.models.decoder import Decoder, Prediction
from topicap.models.kernels.captions import Captions
from topicap.models.sae import SAEBranch, SentenceDecoder
from topicap.runtime.workers import weighted
from topicap.training.settings import RegulariserSettings


def word_loss(logits: Tensor, captions: Captions, smoothing: float = 0.0) -> Tensor:
    """Return the cross-entropy, averaged over the tokens of the whole batch on all workers."""
    loss = F.cross_entropy(logits, captions.targets, label_smoothing=smoothing)
    return weighted(loss, len(captions.targets))


class LossTerm(nn.Module, ABC):
    """The base class of the terms that can be added to a captioner's loss.

    A user's subclass is built with no arguments. Its parameters, if it has any, are trained with the decoder
    and kept in checkpoints, but are not part of the saved model.
    """

    @abstractmethod
    def forward(self, prediction: Prediction, captions: Captions) -> Tensor:
        """Return a scalar to minimise, given the decoder's teacher-forced `prediction` of the `captions`."""

    def count(self, captions: Captions) -> int:
        """Return the number of items that `forward` averages over, which by default are the tokens.

        When several GPUs share a batch, each one's result is weighted by this number.
        """
        return len(captions.targets)


class TopicKL(LossTerm):
    """The KL divergence between CLTA's topics for a caption and the caption's LDA posterior."""

    def forward(self, prediction: Prediction, captions: Captions) -> Tensor:
        if prediction.topics is None:
            raise InputError(
                "The KL loss needs `Prediction.topics`, but the decoder returned None for it. "
                "Return the topics from the decoder, or set `kl_weight: 0`."
            )
        prior = captions.topic_prior
        assert prior is not None
        mean_topics = captions.mean_per_caption(prediction.topics.to(prior.dtype))  # eq. 9
        return topic_divergence(mean_topics, prior)  # eq. 10

    def count(self, captions: Captions) -> int:
        return len(captions.active)


class AutoEncoderLoss(SAEBranch, LossTerm):
    """The cross-entropy of the auto-encoder's decoder, started from one of the captioner's hidden states."""

    def __init__(
        self,
        captioner: Decoder,
        pretrained: SentenceDecoder,
        settings: RegulariserSettings | None = None,
    ) -> None:
        settings = settings or RegulariserSettings()
        super().__init__(captioner, pretrained, settings.frozen)
        self.settings = settings

    def forward(self, prediction: Prediction, captions: Captions) -> Tensor:
        if prediction.hidden is None:
            raise InputError(
                "The auto-encoder loss needs `Prediction.hidden`, but the decoder returned None for it. "
                "Return the hidden states from the decoder, or set `sae: {kind: none}`."
            )
        if self.settings.state == "first":
            state = prediction.hidden[: len(captions.active)]
        else:
            state = captions.last_per_caption(prediction.hidden)
        memory = captions.active.to_grid(self.bridge(state)).flatten(0, 1)
        return F.cross_entropy(self.decoder.predict(memory, captions).logits, captions.targets)


class Objective(nn.Module):
    """The weighted sum of a captioner's own loss and its extra terms. By default there are no extra terms."""

    def __init__(
        self,
        terms: Mapping[str, tuple[LossTerm, float]] | None = None,
        auto_encoder: AutoEncoderLoss | None = None,
    ) -> None:
        """Take each term and its constant weight, by the name of its column in the training curve.

        The auto-encoder's term is given separately, because its weight 1 - λ changes with the epoch.
        """
        super().__init__()
        terms = terms or {}
        self.branch = auto_encoder  # checkpoints store its weights under this name
        self.terms = nn.ModuleList(term for term, _ in terms.values())
        self.weights = {name: weight for name, (_, weight) in terms.items()}

    @property
    def has_terms(self) -> bool:
        return bool(self.weights) or self.branch is not None

    def forward(
        self, caption_loss: Tensor, prediction: Prediction, captions: Captions, epoch: int
    ) -> dict[str, Tensor]:
        """Return the total under the key `loss`, and each unweighted term under its own name.

        `caption_loss` is the cross-entropy or the self-critical loss. `prediction` is the decoder's
        teacher-forced pass over the reference `captions`.
        """
        if not self.has_terms:
            return {"loss": caption_loss}
        total, values = caption_loss, {}
        if self.branch is not None:
            values["sae_loss"] = _evaluate(self.branch, prediction, captions)
            lam = self.branch.settings.lam(epoch)
            total = lam * caption_loss + (1 - lam) * values["sae_loss"]  # eq. 12
        for term, (name, weight) in zip(self.terms, self.weights.items(), strict=True):
            assert isinstance(term, LossTerm)
            values[name] = _evaluate(term, prediction, captions)
            total = total + weight * values[name]  # eq. 13
        return {"loss": total, "caption_loss": caption_loss, **values}


def _evaluate(term: LossTerm, prediction: Prediction, captions: Captions) -> Tensor:
    """Return the term's value, scaled so that the workers' average is the mean over the whole batch."""
    value = term(prediction, captions)
    if not isinstance(value, Tensor) or value.ndim != 0:
        found = (
            f"a tensor of shape {list(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
        )
        raise InputError(
            f"{type(term).__module__}:{type(term).__name__}.forward must return a scalar tensor, such as "
            f"the result of `.mean()`, but it returned {found}."
        )
    return weighted(value, term.count(captions))
