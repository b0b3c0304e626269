from topicap.metrics.variety import variety
from topicap.text.tokens import Writing


def test_repeats_copies_and_distinct_words():
    found = variety(["A man in a man.", "A dog runs!"], {("a", "dog", "runs")}, Writing(), {"a", "in"})
    assert found == {"repeated": 25, "copied": 50, "distinct": 5}
