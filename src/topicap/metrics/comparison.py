"""Confidence intervals for one system's mean score, and for the difference between two systems."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

BETTER, WORSE = "better", "worse"
UNCLEAR = "no clear difference"
NEEDS_SEEDS = "needs more seeds"


def bootstrap_interval(
    per_image: Sequence[float] | np.ndarray, *, resamples: int = 10_000, seed: int = 0
) -> tuple[float, float]:
    """Return the 95% percentile bootstrap interval of the mean, found by resampling the images."""
    scores = np.asarray(per_image, dtype=np.float64)
    if not len(scores):
        raise ValueError("an interval needs at least one score")
    rng = np.random.default_rng(seed)
    means = [scores[rng.integers(len(scores), size=len(scores))].mean() for _ in range(resamples)]
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)


@dataclass(frozen=True)
class Comparison:
    difference: float  # the method's mean minus the baseline's
    low: float | None  # the bounds of the 95% interval, or None if there is only one image
    high: float | None
    covers: str  # the sources of chance that the interval accounts for
    verdict: str


def compare(
    baseline: np.ndarray,
    method: np.ndarray,
    *,
    baseline_trained: bool = True,
    method_trained: bool = True,
    higher_is_better: bool = True,
) -> Comparison:
    """Return the difference between two systems, from their scores [seeds, images] on the same images.

    Two trained systems get no verdict from one seed, because training either again can move its score by
    more than the interval over images. A system that needs no training has no seed variance. Against it, one
    seed does give a verdict, which is about the one model that was trained.
    """
    paired = method.mean(0) - baseline.mean(0)
    sides = [(baseline, baseline_trained), (method, method_trained)]
    seed_means = [scores.mean(1) for scores, is_trained in sides if is_trained]
    covers_seeds = bool(seed_means) and all(len(means) > 1 for means in seed_means)
    low, high = _interval(paired, seed_means if covers_seeds else [])

    if baseline_trained and method_trained and not covers_seeds:
        verdict = NEEDS_SEEDS
    elif low is None or high is None or low <= 0 <= high:
        verdict = UNCLEAR
    else:
        verdict = BETTER if (low > 0) == higher_is_better else WORSE
    covers = "seeds and test images" if covers_seeds else "test images only"
    return Comparison(float(paired.mean()), low, high, covers, verdict)


def _interval(paired: np.ndarray, seed_means: list[np.ndarray]) -> tuple[float | None, float | None]:
    """Return the 95% interval of the mean of the paired differences.

    The difference varies with the draw of test images, which the systems share, and with each system's
    seeds. The variances add, and Student's t has Welch and Satterthwaite's degrees of freedom. The noise of
    one seed on one image is counted in both variances, which makes the interval slightly too wide.
    """
    from scipy.special import stdtrit  # imported here so that planning does not wait for SciPy

    if len(paired) < 2:
        return None, None
    difference = float(paired.mean())
    sources = [paired, *seed_means]
    variances = np.array([values.var(ddof=1) / len(values) for values in sources])
    if not variances.any():
        return difference, difference
    freedom = variances.sum() ** 2 / (variances**2 / [len(values) - 1 for values in sources]).sum()
    half_width = float(stdtrit(freedom, 0.975) * np.sqrt(variances.sum()))
    return difference - half_width, difference + half_width
