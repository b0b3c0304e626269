"""Confidence intervals, by resampling the test images."""

from collections.abc import Sequence

import numpy as np


def bootstrap_interval(
    per_image: Sequence[float] | np.ndarray, *, resamples: int = 10_000, seed: int = 0
) -> tuple[float, float]:
    """The 95% percentile bootstrap interval for the mean. One resample is in memory at a time."""
    scores = np.asarray(per_image, dtype=np.float64)
    if not len(scores):
        raise ValueError("an interval needs at least one score")
    rng = np.random.default_rng(seed)
    means = [scores[rng.integers(len(scores), size=len(scores))].mean() for _ in range(resamples)]
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)
