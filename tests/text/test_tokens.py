import pytest
from hypothesis import given
from hypothesis import strategies as st

from topicap.text.tokens import tokenize


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("A man's T-shirt, size 10.\n", "a mans t shirt size 10"),
        ("black\N{EN DASH}white\N{NO-BREAK SPACE}“cat”", "black white cat"),
        ("Cafe\N{COMBINING ACUTE ACCENT} CAFÉ", "café café"),
        ("Кошка спит!", "кошка спит"),
        ("बिल्ली सो रही है।", "बिल्ली सो रही है"),
        ("love \N{HEAVY BLACK HEART}\N{VARIATION SELECTOR-16}", "love"),
        (" ... ", ""),
    ],
)
def test_words(text, words):
    assert tokenize(text) == words.split()


@given(st.text())
def test_tokens_are_their_own_tokens(text):
    assert tokenize(" ".join(tokenize(text))) == tokenize(text)
