import json

import numpy as np
import pytest
from scipy import stats

from topicap.cli import main
from topicap.metrics.comparison import bootstrap_interval, compare

TRUTH = 1.5


def systems(rng, seeds, images, between_seeds):
    """Scores as skewed as CIDEr's: an image's difficulty, times each system's and each run's luck on it."""
    difficulty = rng.gamma(1.5, 40, images)

    def system(gain):
        luck = rng.gamma(8, 1 / 8, images) * rng.gamma(6, 1 / 6, (seeds, images))
        return difficulty * luck + gain + rng.normal(0, between_seeds, (seeds, 1))

    return system(0), system(TRUTH)


def coverage(*design):
    rng = np.random.default_rng(0)
    found = [compare(*systems(rng, *design)) for _ in range(2000)]
    return np.mean([each.low <= TRUTH <= each.high for each in found])


@pytest.mark.parametrize("images", [30, 1000])
def test_one_seeds_interval_covers_the_draw_of_images(images):
    assert 0.935 <= coverage(1, images, 0) <= 0.965


@pytest.mark.parametrize(("seeds", "between_seeds"), [(2, 2), (3, 0), (3, 1), (3, 4), (5, 2)])
def test_several_seeds_interval_covers_seeds_too(seeds, between_seeds):
    assert 0.93 <= coverage(seeds, 500, between_seeds) <= 0.995


def test_one_seeds_interval_does_not_cover_seeds_and_says_so():
    assert coverage(1, 500, 4) < 0.7
    rng = np.random.default_rng(0)
    assert [compare(*systems(rng, n, 9, 1)).covers for n in (1, 2)] == [
        "test images only",
        "seeds and test images",
    ]


def test_the_tables_bootstrap_interval_covers_the_mean():
    rng = np.random.default_rng(0)
    found = [bootstrap_interval(rng.gamma(1.5, 40, 200), resamples=200) for _ in range(400)]
    assert 0.91 <= np.mean([low <= 60 <= high for low, high in found]) <= 0.975


def test_with_one_seed_it_is_the_paired_t_interval():
    baseline, method = systems(np.random.default_rng(1), 1, 40, 0)
    found = compare(baseline, method)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_rel(method[0], baseline[0]).confidence_interval()
    )


def test_one_seed_gives_a_verdict_only_if_a_side_needs_no_training():
    baseline, method = systems(np.random.default_rng(1), 1, 40, 0)
    others = (method + 50, method - 50, method, baseline)
    assert {compare(baseline, other).verdict for other in others} == {"needs more seeds"}
    for untrained in ("baseline_trained", "method_trained"):
        verdicts = [compare(baseline, other, **{untrained: False}).verdict for other in others]
        assert verdicts == ["better", "worse", "no clear difference", "no clear difference"]


def test_against_an_untrained_baseline_the_interval_covers_the_methods_seeds():
    rng = np.random.default_rng(0)
    found = []
    for _ in range(1000):
        difficulty = rng.gamma(1.5, 40, 200)
        method = difficulty + TRUTH + rng.normal(0, 10, (3, 200)) + rng.normal(0, 4, (3, 1))
        found.append(compare(difficulty[None], method, baseline_trained=False))
    assert found[0].covers == "seeds and test images"
    assert 0.92 <= np.mean([each.low <= TRUTH <= each.high for each in found]) <= 0.995


def test_the_command_pairs_images_by_name_whatever_their_order(tmp_path, capsys):
    truths = {
        f"{n}.jpg": [f"a {colour} {thing} sits here"]
        for n, (colour, thing) in enumerate(zip("rgbcmykw", "stuvwxyz", strict=True))
    }
    a = [{"image_id": name, "caption": texts[0][:3]} for name, texts in truths.items()]
    b = [{"image_id": name[0], "caption": texts[0]} for name, texts in reversed(truths.items())]
    for name, content in {"a": a, "b": b, "truths": truths, "fewer": b[1:], "a2": a, "b2": b}.items():
        (tmp_path / name).write_text(json.dumps(content))

    assert main(["compare", *(str(tmp_path / name) for name in ("a", "b", "truths")), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["images"], found["verdict"], found["cider_b"]) == (
        8,
        "needs more seeds",
        pytest.approx(1000),
    )
    assert found["difference"] == pytest.approx(found["cider_b"] - found["cider_a"])
    swapped = ["compare", *(str(tmp_path / name) for name in ("b", "a", "truths"))]
    assert main(swapped) == 0
    said = capsys.readouterr().out
    assert "Verdict on B: needs more seeds" in said and "--more-a" in said
    assert main([*swapped, "--untrained-a"]) == 0
    assert "Verdict on B: worse. The interval covers test images only" in capsys.readouterr().out
    assert main([*swapped, "--more-a", str(tmp_path / "b2"), "--more-b", str(tmp_path / "a2")]) == 0
    assert "Verdict on B: worse. The interval covers seeds and" in capsys.readouterr().out
    assert main([*swapped, "--more-a", str(tmp_path / "b")]) == 1
    assert "given twice" in capsys.readouterr().err
    assert main(["compare", *(str(tmp_path / name) for name in ("a", "fewer", "truths"))]) == 1
    assert "only one has 7.jpg" in capsys.readouterr().err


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
