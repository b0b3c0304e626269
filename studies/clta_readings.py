"""Other readings of CLTA than the literal one, as plug-ins for studies/priors.yaml (docs/prior-knowledge.md).

Shapes: B images, K slots per image, R regions, H heads, C topics.
"""

import torch
from torch import Tensor, nn

from topicap.models import (
    CLTA,
    ActiveCaptions,
    Attended,
    Captions,
    MultiHeadCLTA,
    Prediction,
    Prepared,
    softmax_over_regions,
)
from topicap.models.attention import join_heads, mean_of_heads, split_heads
from topicap.models.clta import topic_divergence
from topicap.models.settings import CLTASettings, MultiHeadCLTASettings
from topicap.training import LossTerm


class TanhSettings(CLTASettings):
    tanh_in_5: bool = False
    tanh_in_7: bool = False


class MultiHeadTanhSettings(TanhSettings, MultiHeadCLTASettings):
    pass


class TanhCLTA(CLTA):
    """CLTA in which a tanh and a C × C projection may follow the sums of equations 5 and 7.

    That is the form of additive attention, and with it `W_hr h` no longer cancels in equation 8. The scores
    do not factorise as in `CLTA`, so every step builds the whole R × C table for each caption.
    """

    Settings = TanhSettings

    def __init__(self, settings: TanhSettings, heads: int = 1) -> None:
        super().__init__(settings, heads)

        def projection(in_features: int) -> nn.Parameter:
            bound = in_features**-0.5
            return nn.Parameter(torch.empty(heads, in_features, self.topics).uniform_(-bound, bound))

        self.w_q = projection(self.topics) if settings.tanh_in_5 else None
        self.w_r = projection(self.topics) if settings.tanh_in_7 else None
        self.w_hr = projection(settings.width // heads) if settings.tanh_in_7 else None

    def _prepare(self, keys: Tensor, values: Tensor, mask: Tensor | None) -> Prepared:
        terms = [self._project(keys, weight)[:, :, None] for weight in (self.w_sc, self.w_sr)]
        return Prepared(terms, split_heads(values, self.heads), mask)  # each term is [B, H, 1, R, C]

    def forward(self, query: Tensor, active: ActiveCaptions, image: Prepared) -> Attended:
        def after_tanh(scores: Tensor, weight: Tensor) -> Tensor:
            return torch.einsum("bhkrc,hcd->bhkrd", scores.tanh(), weight)

        queries, (q, r) = active.to_grid(query), image.keys
        q = q + self._project(queries, self.w_hc)[:, :, :, None]  # eq. 5; [B, H, K, R, C]
        if self.w_q is not None:
            q = after_tanh(q, self.w_q)
        if self.w_r is not None and self.w_hr is not None:
            r = after_tanh(r + self._project(queries, self.w_hr)[:, :, :, None], self.w_r)  # eq. 7
        topic_given_region = q.softmax(4)  # eq. 6
        region_given_topic = softmax_over_regions(r.mT, image.mask).mT  # eq. 8
        weights = (region_given_topic * topic_given_region).sum(4)  # eq. 4; [B, H, K, R]
        if self.normalize:
            weights = weights / weights.sum(3, keepdim=True)
        vector = join_heads(self._drop(weights) @ image.values)  # eq. 1

        shares = softmax_over_regions(torch.zeros_like(weights), image.mask)  # equal for all real regions
        topics = (shares[..., None] * topic_given_region).sum(3)  # P_L
        weights, topics = mean_of_heads(weights), mean_of_heads(topics).to(vector.dtype)
        return Attended(*map(active.from_grid, (vector, weights, topics)))


class MultiHeadTanhCLTA(MultiHeadCLTA, TanhCLTA):
    """AoANet's multi-head attention, with `TanhCLTA` in each head."""

    Settings = MultiHeadTanhSettings


class ReverseKL(LossTerm):
    """Turn equation 10 round, into KL(Q_T ‖ P_Lavg). Give this term the same weight as `kl_weight`.

    A row gets LDA's posteriors only while the built-in term is on, so this term subtracts that one.
    """

    def forward(self, prediction: Prediction, captions: Captions) -> Tensor:
        prior = captions.topic_prior
        if prior is None or prediction.topics is None:
            raise ValueError("ReverseKL needs a row with CLTA and a `kl_weight` above 0.")
        topics = captions.mean_per_caption(prediction.topics.to(prior.dtype))  # eq. 9
        positive_topics = topics.clamp(min=torch.finfo(topics.dtype).tiny)
        return topic_divergence(prior, positive_topics) - topic_divergence(topics, prior)

    def count(self, captions: Captions) -> int:
        return len(captions.active)
