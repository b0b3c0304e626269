from pathlib import Path

import pytest

from topicap.io.errors import InputError
from topicap.metrics.scoring import COLUMNS, score_captions

pytestmark = pytest.mark.usefixtures("without_java")
CAPTIONS, REFERENCES = ["A dog.", "Two birds fly!"], [["A puppy."], ["Birds, flying."]]


@pytest.fixture
def score_with(tmp_path, monkeypatch):
    def score_with(body, attributes='name = "mine"', base="Metric"):
        Path("own_metric.py").write_text(
            f"from topicap.metrics import Metric\nclass Mine({base}):\n    {attributes}\n"
            f"    def score(self, captions, references):\n        {body}\n"
        )
        return score_captions(CAPTIONS, REFERENCES, ["own_metric:Mine", "rouge_l"])

    monkeypatch.chdir(tmp_path)
    return score_with


def test_a_metric_gets_the_text_as_written_and_adds_a_column(score_with):
    scores = score_with("return [len(c) + len(r[0]) for c, r in zip(captions, references)]")
    assert list(scores.values) == [*COLUMNS, "mine"]
    assert (scores.values["mine"], scores.per_image["mine"]) == (21, [14, 28])


def test_a_metric_can_ask_for_tokens_and_a_scale(score_with):
    body = "return [c == 'two birds fly' and r == ['birds flying'] for c, r in zip(captions, references)]"
    assert score_with(body, "name, tokenized, scale = 'mine', True, 100").per_image["mine"] == [0, 100]


def test_a_metric_cannot_change_what_the_others_see(score_with):
    scores = score_with("references[0].append(captions[0]); return [0, 0]", "name, tokenized = 'mine', True")
    assert scores.per_image["rouge_l"][0] == pytest.approx(50)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["return 1.5"], "Mine.score should return a list .* returned 1.5"),
        (["return [1]"], "returned 1 scores for 2 captions"),
        (["return [1, float('nan')]"], "returned nan for the caption 'Two birds fly!'"),
        (["return 1 / 0"], "own_metric.py, line 5, in score: ZeroDivisionError"),
        (["pass", "pass"], "needs a `name`"),
        (["pass", "name = 'words'"], "which another column has"),
        (["pass", "name = 'mine'", "object"], "should subclass topicap.metrics.Metric"),
    ],
)
def test_a_mistake_in_a_metric_is_named(score_with, arguments, message):
    with pytest.raises(InputError, match=message):
        score_with(*arguments)
