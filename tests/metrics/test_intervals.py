import numpy as np
import pytest

from topicap.metrics.intervals import bootstrap_interval


def test_a_large_sample_gives_the_normal_interval():
    scores = np.random.default_rng(1).exponential(100, 2000)
    margin = 1.96 * scores.std() / np.sqrt(len(scores))
    expected = (scores.mean() - margin, scores.mean() + margin)
    assert bootstrap_interval(scores) == pytest.approx(expected, abs=0.06 * margin)


def test_the_seed_decides():
    first, again, other = (bootstrap_interval(np.arange(50), resamples=200, seed=seed) for seed in (0, 0, 1))
    assert first == again != other


def test_tiny_samples():
    assert bootstrap_interval([3.0]) == (3, 3)
    assert bootstrap_interval([0.0, 10.0]) == (0, 10)
    with pytest.raises(ValueError, match="at least one"):
        bootstrap_interval([])
