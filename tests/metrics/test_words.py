import pytest
from metrics.java_setups import needs_java

from topicap.metrics.words import ptb_tokenize, stanford_tokenize

CASES = {
    "A dog, running; fast!": "a dog running fast",
    "The man's dogs' bowls aren't \"full\"...": "the man 's dogs bowls are n't full",
    "It\u2019s a black-and-white cat -- I cannot tell": "it 's a black-and-white cat i can not tell",
    "Signs (red) on Main St. in the U.S. at 10:30": "signs -lrb- red -rrb- on main st. in the u.s. at 10:30",
    "1,000 signs say $3.50 and/or 50% at AT&T": "1,000 signs say $ 3.50 and/or 50 % at at&t",
    "five o'clock, salt &amp; pepper": "five o'clock salt & pepper",
    "a <unk> on a UNK": "a <unk> on a unk",
    "Café собака किताब 狗 😀": "café собака किताब 狗",
    "a\0b ||| c": "a b | | | c",
    "...": "",
    "": "",
}


@pytest.mark.parametrize(("caption", "tokens"), CASES.items())
def test_tokens(caption, tokens):
    assert ptb_tokenize(caption) == tokens.split()


@needs_java
def test_stanfords_tokenizer_gives_the_same():
    assert stanford_tokenize(list(CASES)) == list(CASES.values())


@needs_java
def test_no_line_break_moves_a_caption():
    breaks = ["\n", "\r", "\r\n", "\v", "\f", "\x1c", "\x85", "\u2028", "\u2029", " \ud800"]
    captions = [f"Dog{mark}number {number}{mark}" for number, mark in enumerate(breaks)]
    expected = [f"dog number {number}" for number in range(len(breaks))]
    assert stanford_tokenize(["", *captions, ""]) == ["", *expected, ""]
    assert [" ".join(ptb_tokenize(caption)) for caption in captions] == expected
