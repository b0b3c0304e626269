import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider

from topicap.metrics.cider import CiderD

references = st.lists(st.lists(st.sampled_from("abcd"), max_size=9), min_size=1, max_size=4).filter(any)
candidates = st.lists(st.sampled_from("abcdxy"), max_size=12)


@given(st.lists(st.tuples(candidates, references), min_size=1, max_size=6))
def test_equals_pycocoevalcap(images):
    _, expected = Cider().compute_score(
        {i: [" ".join(caption) for caption in truth] for i, (_, truth) in enumerate(images)},
        {i: [" ".join(guess)] for i, (guess, _) in enumerate(images)},
    )
    guesses, truths = zip(*images, strict=True)
    np.testing.assert_allclose(CiderD(truths).score(guesses, range(len(images))), expected, atol=1e-9)


@given(st.lists(references, min_size=3, max_size=3), st.lists(st.tuples(candidates, st.integers(0, 2))))
def test_a_score_does_not_depend_on_its_batch(truths, batch):
    cider = CiderD(truths)
    together = cider.score([guess for guess, _ in batch], [image for _, image in batch])
    np.testing.assert_allclose(together, [cider.score([guess], [image])[0] for guess, image in batch])


def test_known_values():
    cider = CiderD([[[1, 2, 3, 4]], [[5, 6, 7, 8]]])
    scores = cider.score([[1, 2, 3, 4], [1, 2, 3, 4], [], [1, 9, 9], [1, 9, 10]], [0, 1, 0, 0, 0])
    one_word = 10 / 4 * math.exp(-1 / 72) / 2
    assert scores == pytest.approx([10, 0, 0, one_word / math.sqrt(5), one_word / math.sqrt(3)])


def test_a_vocabulary_whose_fourth_power_overflows_int64():
    words = np.arange(2**17).reshape(-1, 1, 8).tolist()
    last = len(words) - 1
    assert CiderD(words).score([words[last][0]] * 2, [last, 0]) == pytest.approx([10, 0])


def test_a_word_repeated_hundreds_of_times():
    assert CiderD([[["a"] * 300], [["b"]]]).score([["a"] * 300], [0]) == pytest.approx([10])


def test_references_without_words_score_zero():
    assert CiderD([[[]], [[]]]).score([["a"], []], [0, 1]).tolist() == [0, 0]


def test_misuse_is_refused():
    with pytest.raises(ValueError, match="one reference for each"):
        CiderD([[["a"]], []])
    with pytest.raises(ValueError, match="2 candidates, but 1 images"):
        CiderD([[["a"]]]).score([["a"], ["b"]], [0])
