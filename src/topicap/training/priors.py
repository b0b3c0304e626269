"""The loss of the prior-knowledge paper, equation 13: λ L_lstm + (1 - λ) L_sae + γ KL."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from topicap.models.clta import topic_divergence
from topicap.models.decoder import Step
from topicap.models.fast.captions import Captions
from topicap.models.sae import SAEBranch
from topicap.runtime.workers import weighed
from topicap.training.settings import RegulariserSettings
from topicap.training.teacher_forcing import mean_topics, teacher_force, word_loss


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
        s = self.settings
        return min(s.lambda_start * s.lambda_growth ** (epoch // s.lambda_every), s.lambda_most)

    def forward(
        self, own: Tensor, steps: Sequence[Step], captions: Captions, prior: Tensor | None, epoch: int
    ) -> dict[str, Tensor]:
        """`own` is the captioner's loss, and `steps` its pass over the true `captions`."""
        loss, terms = own, {}
        if self.branch is not None:
            terms["sae_loss"] = self._reconstruction(self.branch, steps, captions)
            loss = self.lam(epoch) * own + (1 - self.lam(epoch)) * terms["sae_loss"]  # eq. 12
        if prior is not None:
            divergence = topic_divergence(mean_topics(steps, captions), prior)  # eq. 9 and 10
            terms["kl"] = weighed(divergence, len(prior))
            loss = loss + self.kl_weight * terms["kl"]  # eq. 13
        return {"loss": loss, "caption_loss": own, **terms} if terms else {"loss": loss}

    def _reconstruction(self, branch: SAEBranch, steps: Sequence[Step], captions: Captions) -> Tensor:
        if self.settings.state == "first":
            state = steps[0].hidden
        else:
            state = captions.last_per_caption(torch.cat([step.hidden for step in steps]))
        memory = captions.rows.to_grid(branch.bridge(state)).flatten(0, 1)
        return word_loss(branch.decoder, teacher_force(branch.decoder, memory, captions), captions)
