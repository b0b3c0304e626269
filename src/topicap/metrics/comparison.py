"""Whether one system's CIDEr differs from another's by more than chance would give."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit


@dataclass(frozen=True)
class Comparison:
    difference: float  # the method's mean less the baseline's
    low: float | None  # of the 95% interval; None with a single image
    high: float | None
    covers: str

    @property
    def verdict(self) -> str:
        if self.low is None or self.high is None or self.low <= 0 <= self.high:
            return "no clear difference"
        return "better" if self.low > 0 else "worse"


def compare(baseline: np.ndarray, method: np.ndarray) -> Comparison:
    """From each system's scores [seeds, images], on the same images.

    The difference varies with the draw of test images, which the systems share, and with each system's
    seeds. The variances add, and Student's t has Welch and Satterthwaite's degrees of freedom. What one seed
    does on one image is in both kinds, which makes the interval a little wide.
    """
    paired = method.mean(0) - baseline.mean(0)
    over_seeds = min(len(baseline), len(method)) > 1
    difference, covers = float(paired.mean()), "seeds and test images" if over_seeds else "test images only"
    if len(paired) < 2:
        return Comparison(difference, None, None, covers)
    sources = [paired, baseline.mean(1), method.mean(1)] if over_seeds else [paired]
    variances = np.array([values.var(ddof=1) / len(values) for values in sources])
    if not variances.any():
        return Comparison(difference, difference, difference, covers)
    freedom = variances.sum() ** 2 / (variances**2 / [len(values) - 1 for values in sources]).sum()
    half = float(stdtrit(freedom, 0.975) * np.sqrt(variances.sum()))
    return Comparison(difference, difference - half, difference + half, covers)
