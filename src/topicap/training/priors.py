"""The loss of the prior-knowledge paper, equation 13: λ L_lstm + (1 - λ) L_sae + γ KL."""

from torch import Tensor, nn

from topicap.io.errors import InputError
from topicap.models.clta import topic_divergence
from topicap.models.decoder import Prediction
from topicap.models.kernels.captions import Captions
from topicap.models.sae import SAEBranch
from topicap.runtime.workers import weighted
from topicap.training.settings import RegulariserSettings
from topicap.training.word_loss import word_loss


class Priors(nn.Module):
    """The terms that a row adds to its captioner's loss. With neither, that loss passes through."""

    def __init__(
        self,
        kl_weight: float = 0.0,
        branch: SAEBranch | None = None,
        settings: RegulariserSettings | None = None,
    ) -> None:
        super().__init__()
        self.kl_weight, self.branch, self.settings = kl_weight, branch, settings or RegulariserSettings()

    @property
    def in_use(self) -> bool:
        return bool(self.kl_weight) or self.branch is not None

    def lam(self, epoch: int) -> float:
        return self.settings.lam(epoch)

    def forward(
        self, own: Tensor, prediction: Prediction, captions: Captions, prior: Tensor | None, epoch: int
    ) -> dict[str, Tensor]:
        """`own` is the captioner's loss, and `prediction` its pass over the true `captions`."""
        loss, terms = own, {}
        if self.branch is not None:
            terms["sae_loss"] = self._reconstruction(
                self.branch, _needed(prediction.hidden, "hidden"), captions
            )
            loss = self.lam(epoch) * own + (1 - self.lam(epoch)) * terms["sae_loss"]  # eq. 12
        if prior is not None:
            mean_topics = captions.mean_per_caption(
                _needed(prediction.topics, "topics").to(prior.dtype)
            )  # eq. 9
            terms["kl"] = weighted(topic_divergence(mean_topics, prior), len(prior))  # eq. 10
            loss = loss + self.kl_weight * terms["kl"]  # eq. 13
        return {"loss": loss, "caption_loss": own, **terms} if terms else {"loss": loss}

    def _reconstruction(self, branch: SAEBranch, hidden: Tensor, captions: Captions) -> Tensor:
        first = self.settings.state == "first"
        state = hidden[: len(captions.active)] if first else captions.last_per_caption(hidden)
        memory = captions.active.to_grid(branch.bridge(state)).flatten(0, 1)
        return word_loss(branch.decoder.predict(memory, captions).logits, captions)


def _needed(values: Tensor | None, name: str) -> Tensor:
    if values is None:
        raise InputError(
            f"This row's loss reads the decoder's `Prediction.{name}`, which is None. "
            "Have the decoder give it, or set `sae: {kind: none}` and `kl_weight: 0`."
        )
    return values
