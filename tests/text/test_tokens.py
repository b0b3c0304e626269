import pytest
from hypothesis import given
from hypothesis import strategies as st

from topicap.text.tokens import Writing, tokenize, tokenize_as_karpathy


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
        ("A red/green boat,moored.It rains (a lot)", "a red green boat moored it rains a lot"),
        ("sail_boat;lake+pier", "sail boat lake pier"),
        ("A 3.5 m mast, 1,200 gulls at 10:30, 0,5 l.", "a 3.5 m mast 1200 gulls at 10:30 0,5 l"),
        ("Gate 5.Then 6,7 wait", "gate 5 then 6,7 wait"),
        ("A U.S. flag", "a us flag"),
        ("Große Fuß\N{SOFT HYPHEN}bälle", "große fußbälle"),
        ("İnce ince", "ince ince"),
        ("小狗在草地上。", "小狗 在 草地 上"),
        ("赤いTシャツの男性", "赤い t シャツ の 男性"),
        ("แมวนอนบนโต๊ะ", "แมว นอน บน โต๊ะ"),
        ("고양이가 잔다", "고양이가 잔다"),
    ],
)
def test_words(text, words):
    assert tokenize(text) == words.split()


def test_a_capital_i_is_dotless_only_among_turkish_captions():
    turkish, english = ["ILIK SU", "Il\u0131k su", "İki kedi"], ["I see İzmir", *["I see it"] * 9]
    assert {tokenize(text, Writing.of(turkish))[0] for text in turkish} == {"\u0131l\u0131k", "iki"}
    assert tokenize(english[0], Writing.of(english)) == ["i", "see", "izmir"]


def test_captions_that_came_segmented_keep_their_words():
    captions = ["一只 小狗 在 草地上 奔跑", "两个 孩子 在 玩"]
    assert tokenize(captions[0], Writing.of(captions)) == captions[0].split()
    assert not Writing.of([text.replace(" ", "") for text in captions]).segmented
    assert not Writing.of(["A sign on the wall of a shop that says 小狗在草地上"]).segmented


def test_the_papers_tokens_drop_punctuation_inside_words():
    assert tokenize_as_karpathy("A red/green T-shirt, 2.5") == ["a", "redgreen", "t", "shirt", "25"]


@given(st.text(), st.booleans())
def test_tokens_are_their_own_tokens(text, turkish):
    writing = Writing(turkish, segmented=True)
    assert tokenize(" ".join(tokenize(text, writing)), writing) == tokenize(text, writing)
