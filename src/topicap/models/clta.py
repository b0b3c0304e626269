"""Conditional latent topic attention: equations 4 to 10 of the prior-knowledge paper.

Shapes: B images, K slots an image, N active captions, R regions, W the decoder's width, H heads, C topics.

Written literally, every step would take a softmax over an R × C table for each caption. But the score
of equation 5 is a sum, so its exponential is a product of a region's factor and the query's:

    P(l | h, v_i) = A_il b_l / Z_i      A_il = exp(W_sc v_i)_l,  b_l = exp(W_hc h)_l,  Z_i = Σ_l A_il b_l

A is computed once an image, and a step is left with products of a matrix and a vector.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn

from topicap.models.attention import (
    Attended,
    Attention,
    Prepared,
    join_heads,
    softmax_over_regions,
    split_heads,
)
from topicap.models.fast.active import ActiveCaptions
from topicap.models.fast.dropout import Dropout
from topicap.models.fast.loop_layers import LoopLinear, LoopMatrix
from topicap.models.settings import CLTASettings, MultiHeadCLTASettings

LEAST_EXPONENT = -40.0  # a factor is at least e^-40 of its largest, so Z and 1 / Z² stay inside fp32


def _factor(scores: Tensor) -> Tensor:
    """exp(scores), up to a constant along the last dimension, which cancels in equation 6."""
    return (scores - scores.detach().amax(-1, keepdim=True)).clamp(min=LEAST_EXPONENT).exp()


def _at_least_fp32(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _in_full_precision(values: Tensor) -> AbstractContextManager[object]:
    device = values.device.type
    return torch.autocast(device, enabled=False) if torch.amp.is_autocast_available(device) else nullcontext()


class _Sums(NamedTuple):
    over_topics: LoopMatrix  # [B, H, 2 R, C]: A, above P(region | l) A
    over_regions: LoopMatrix  # [B, H, C, R]: A, transposed


class CLTA(Attention):
    """With one head, on the regions themselves, as in Up-Down."""

    Settings = CLTASettings

    def __init__(self, settings: CLTASettings, heads: int = 1) -> None:
        super().__init__(settings)
        self.heads, self.topics, self.normalize = heads, settings.topics, settings.normalize
        slice_width = settings.width // heads

        def projection() -> nn.Parameter:
            bound = slice_width**-0.5
            return nn.Parameter(torch.empty(heads, slice_width, self.topics).uniform_(-bound, bound))

        # Equation 7's W_hr h is the same for every region, so it cancels in equation 8 and is left out.
        self.w_sc, self.w_hc, self.w_sr = projection(), projection(), projection()

    def _project(self, values: Tensor, weight: Tensor) -> Tensor:
        """[B, L, W] -> [B, H, L, C], each head from its own slice."""
        return _at_least_fp32(torch.einsum("blhd,hdc->bhlc", values.unflatten(2, (self.heads, -1)), weight))

    def prepare(self, regions: Tensor, mask: Tensor | None) -> Prepared:
        return self._prepare(regions, regions, mask)

    def _prepare(self, keys: Tensor, values: Tensor, mask: Tensor | None) -> Prepared:
        a = _factor(self._project(keys, self.w_sc))  # eq. 5, the region's term
        region_given_topic = softmax_over_regions(self._project(keys, self.w_sr).mT, mask).mT  # eq. 7 and 8
        with _in_full_precision(keys):
            sums = _Sums(LoopMatrix(torch.cat([a, region_given_topic * a], 2)), LoopMatrix(a.contiguous().mT))
        return Prepared(sums, LoopMatrix(split_heads(values, self.heads).contiguous().mT), mask)

    def forward(self, query: Tensor, active: ActiveCaptions, image: Prepared) -> Attended:
        b = _factor(self._project(active.to_grid(query), self.w_hc))  # eq. 5, the query's term; [B, H, K, C]
        with _in_full_precision(query):
            z, joint = image.keys.over_topics(b).chunk(2, 3)  # [B, H, K, R] each
            weights = joint / z  # eq. 4 and 6: Σ_l P(region i | l) A_il b_l / Z_i
            share = 1 / z.shape[3] if image.mask is None else _region_shares(image.mask, z.dtype)
            topics = b * image.keys.over_regions(share / z)  # P_L: eq. 6, averaged over regions
        if self.normalize:
            weights = weights / weights.sum(3, keepdim=True)
        vector = join_heads(image.values(self._drop(weights)))  # eq. 1
        return Attended(*map(active.from_grid, (vector, weights.mean(1), topics.mean(1))))

    def _drop(self, weights: Tensor) -> Tensor:
        return weights


def _region_shares(mask: Tensor, dtype: torch.dtype) -> Tensor:
    return (mask.to(dtype) / mask.sum(1, keepdim=True))[:, None, None]


class MultiHeadCLTA(CLTA):
    """In place of the dot product in each of AoANet's heads; the projections around it stay."""

    Settings = MultiHeadCLTASettings

    def __init__(self, settings: MultiHeadCLTASettings) -> None:
        super().__init__(settings, settings.heads)
        self.key_and_value = nn.Linear(settings.width, 2 * settings.width)
        self.query = nn.Sequential(nn.LayerNorm(settings.width), LoopLinear(settings.width, settings.width))
        self.dropout = Dropout(0.1)

    def prepare(self, regions: Tensor, mask: Tensor | None) -> Prepared:
        keys, values = self.key_and_value(regions).chunk(2, 2)
        return self._prepare(keys, values, mask)

    def forward(self, query: Tensor, active: ActiveCaptions, image: Prepared) -> Attended:
        return super().forward(self.query(query), active, image)

    def _drop(self, weights: Tensor) -> Tensor:
        return self.dropout(weights)


def topic_divergence(mean_topics: Tensor, prior: Tensor) -> Tensor:
    """Equation 10, averaged over captions: KL(P_Lavg ‖ Q_T), both [N, C]."""
    log_topics = mean_topics.clamp(min=torch.finfo(mean_topics.dtype).tiny).log()
    return (mean_topics * (log_topics - prior.log())).sum(1).mean()
