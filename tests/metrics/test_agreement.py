"""Agreement with pycocoevalcap on an Up-Down model's captions for Karpathy's 5,000 test images."""

import numpy as np
import pytest
from metrics.java_setups import needs_java, remove_java
from pairs import read_pairs
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor

from topicap.metrics.cider import CiderD
from topicap.metrics.scoring import score_captions
from topicap.metrics.words import ptb_tokenize, stanford_tokenize

EXPECTED = {"bleu1": 76.0568, "bleu4": 35.0262, "rouge_l": 56.1520, "cider": 110.7233}


@pytest.fixture(scope="module")
def captions(real_data):
    folder = real_data / "karpathy"
    return read_pairs(folder / "test_captions_updown.json", folder / "test_references.json")


@needs_java
def test_reported_figures(captions):
    scores = score_captions(*captions, ["bleu", "rouge_l", "cider"])
    assert {name: scores.values[name] for name in EXPECTED} == pytest.approx(EXPECTED, abs=5e-5)
    assert np.mean(scores.cider_per_image) == pytest.approx(scores.values["cider"], abs=1e-9)
    assert scores.notes == []


def test_figures_without_java(captions, monkeypatch, tmp_path):
    remove_java(monkeypatch, tmp_path)
    scores = score_captions(*captions)
    assert {name: scores.values[name] for name in EXPECTED} == pytest.approx(EXPECTED, abs=0.1)


def test_cider_of_every_image(captions):
    guesses = [ptb_tokenize(caption) for caption in captions[0]]
    truths = [[ptb_tokenize(caption) for caption in image] for image in captions[1]]
    _, expected = Cider().compute_score(
        {i: [" ".join(caption) for caption in image] for i, image in enumerate(truths)},
        {i: [" ".join(guess)] for i, guess in enumerate(guesses)},
    )
    assert np.abs(CiderD(truths).score(guesses, range(len(guesses))) - expected).max() < 1e-6


@needs_java
@pytest.mark.slow
def test_meteor_equals_that_with_the_whole_paraphrase_table(captions):
    candidates, references = captions
    lines = iter(stanford_tokenize([caption for image in references for caption in image] + candidates))
    truths = {i: [next(lines) for _ in image] for i, image in enumerate(references)}
    expected, _ = Meteor().compute_score(truths, {i: [line] for i, line in enumerate(lines)})
    assert score_captions(*captions, ["meteor"]).values["meteor"] == pytest.approx(100 * expected, abs=1e-10)
