"""Conditional latent topic attention: equations 4 to 10 of the prior-knowledge paper.

Shapes: B images, K slots per image, N active captions, R regions, W the decoder's width, H heads, C topics.

Written literally, every step would take a softmax over an R × C table for each caption. But the score
of equation 5 is a sum, so its exponential is a product of a region's factor and the query's:

    P(l | h, v_i) = A_il b_l / Z_i      A_il = exp(W_sc v_i)_l,  b_l = exp(W_hc h)_l,  Z_i = Σ_l A_il b_l

A is computed once per image, so each step needs only matrix-vector products.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from topicap.models.attention import (
    Attended,
    Attention,
    Prepared,
    join_heads,
    mean_of_heads,
    softmax_over_regions,
    split_heads,
)
from topicap.models.kernels.captions import ActiveCaptions
from topicap.models.kernels.loop_layers import LoopLinear, LoopMatrix
from topicap.models.kernels.ops import Dropout, reciprocal_and_ratio
from topicap.models.kernels.route import without_autocast
from topicap.models.settings import CLTASettings, MultiHeadCLTASettings
from topicap.runtime.matmul import Linear

MIN_FACTOR = 1e-18  # added to A. The b sum to 1, so Z is at least this, and 1 / Z² does not overflow


def _factor(scores: Tensor) -> Tensor:
    """Return exp(scores), up to a constant factor along the last dimension that cancels in equation 6."""
    with without_autocast(scores):  # bf16 has the range of fp32, but fp16 does not
        return scores.softmax(-1, torch.float32 if scores.dtype == torch.float16 else None)


class _Matrices(NamedTuple):
    """The matrices that each step multiplies by, computed once per image."""

    query: LoopMatrix  # [H, C, W / H]: W_hc
    over_topics: LoopMatrix  # [B, H, 2 R, C]: A and P(region | l) A, concatenated
    over_regions: LoopMatrix  # [B, H, C, R]: A transposed, divided by the number of regions


class CLTA(Attention):
    """Conditional latent topic attention with one head, applied directly to the regions, as in Up-Down."""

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
        """Project each head's slice of the width onto the topics: [B, L, W] -> [B, H, L, C]."""
        return torch.einsum("blhd,hdc->bhlc", values.unflatten(2, (self.heads, -1)), weight)

    def prepare(self, regions: Tensor, mask: Tensor | None) -> Prepared:
        return self._prepare(regions, regions, mask)

    def _prepare(self, keys: Tensor, values: Tensor, mask: Tensor | None) -> Prepared:
        a = _factor(self._project(keys, self.w_sc)) + MIN_FACTOR  # eq. 5, the region's term
        scores = self._project(keys, self.w_sr).to(a.dtype)  # eq. 7
        region_given_topic = softmax_over_regions(scores.mT, mask).mT  # eq. 8
        shares = 1 / a.shape[2] if mask is None else _region_shares(mask, a.dtype)
        with without_autocast(keys):
            sums = LoopMatrix(torch.cat([a, region_given_topic * a], 2)), LoopMatrix((a * shares).mT)
        matrices = _Matrices(LoopMatrix(self.w_hc.mT), *sums)
        return Prepared(matrices, LoopMatrix(split_heads(values, self.heads).contiguous().mT), mask)

    def forward(self, query: Tensor, active: ActiveCaptions, image: Prepared) -> Attended:
        scores = image.keys.query(query.unflatten(1, (self.heads, -1)).transpose(0, 1))  # [H, N, C]
        b = _factor(active.to_grid(scores.transpose(0, 1)).transpose(1, 2))  # eq. 5; [B, H, K, C]
        with without_autocast(query):
            # [B, H, K, R] each: 1 / Z_i, and by eq. 4 and 6, Σ_l P(region i | l) A_il b_l / Z_i
            inverse, weights = reciprocal_and_ratio(image.keys.over_topics(b))
            topics = b * image.keys.over_regions(inverse)  # P_L: eq. 6, averaged over regions
        if self.normalize:
            weights = weights / weights.sum(3, keepdim=True)
        vector = join_heads(image.values(self._drop(weights)))  # eq. 1
        weights, topics = mean_of_heads(weights), mean_of_heads(topics).to(vector.dtype)
        return Attended(*map(active.from_grid, (vector, weights, topics)))

    def _drop(self, weights: Tensor) -> Tensor:
        return weights


def _region_shares(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """Return each region's weight in a mean over the unpadded regions, with shape [B, 1, R, 1]."""
    return (mask.to(dtype) / mask.sum(1, keepdim=True))[:, None, :, None]


class MultiHeadCLTA(CLTA):
    """AoANet's multi-head attention, with CLTA in place of the dot product in each head."""

    Settings = MultiHeadCLTASettings

    def __init__(self, settings: MultiHeadCLTASettings) -> None:
        super().__init__(settings, settings.heads)
        self.key_and_value = Linear(settings.width, 2 * settings.width)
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
    """Return KL(P_Lavg ‖ Q_T) of equation 10, averaged over captions. Both arguments are [N, C]."""
    log_topics = mean_topics.clamp(min=torch.finfo(mean_topics.dtype).tiny).log()
    return (mean_topics * (log_topics - prior.log())).sum(1).mean()
