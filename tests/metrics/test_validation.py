import numpy as np
import pytest

from topicap.metrics.validation import ends_badly, label_scores, recall_at, recall_in_folds, variety
from topicap.text.words import Language

# Four images with three captions each. Every other image's caption is at distance 5, but for those set below.
OWNER = np.repeat(np.arange(4), 3)
DISTANCE = np.full((4, 12), 5.0)
DISTANCE[0, 0:3] = [9, 1, 9]  # its best caption is the nearest of all: rank 1
DISTANCE[1, 3:7] = [2, 8, 8, 1]  # caption 6, of image 2, is nearer: rank 2
DISTANCE[2, 6:9] = [6, 7, 8]  # all nine others are nearer: rank 10
DISTANCE[3, 9:12] = [4, 9, 9]
DISTANCE[3, 0:5] = 4  # five others tie with its best: rank 6


def test_recall():
    assert recall_at(DISTANCE, OWNER) == {"recall1": 25, "recall5": 50, "recall10": 100}


def test_a_fold_searches_its_own_captions_alone():
    """In folds of two, the ranks are 1, 1, 4 and 1. A fold of three leaves the fourth image out."""
    assert recall_in_folds(DISTANCE, OWNER, 2) == {"recall1": 75, "recall5": 100, "recall10": 100}
    assert recall_in_folds(DISTANCE, OWNER, 3)["recall5"] == pytest.approx(200 / 3)


def test_label_scores_are_means_over_images():
    true, predicted = (
        np.array([[1, 1, 0, 0], [1, 0, 0, 0]], bool),
        np.array([[1, 0, 1, 1], [0, 0, 0, 0]], bool),
    )
    expected = {"precision": 100 / 3 / 2, "recall": 50 / 2, "f1": 40 / 2, "f2": 500 / 11 / 2}
    assert label_scores(predicted, true) == pytest.approx(expected)


def test_bad_endings():
    assert [ends_badly(text) for text in ("a dog with a", "a dog sits on", "a dog on a sofa")] == [
        True,
        True,
        False,
    ]


def test_repeats_copies_and_distinct_words():
    found = variety(["A man in a man.", "A dog runs!"], {("a", "dog", "runs")}, Language(), {"a", "in"})
    assert found == {"repeated": 25, "copied": 50, "distinct": 5}
