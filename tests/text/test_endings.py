"""Loops and unfinished sentences are found in any script, and sound captions are left alone."""

import pytest

from topicap.text.endings import Endings

REPORT = (
    "The left lung is clear and shows no sign of fluid. The right lung is clear and shows no sign of fluid."
)


@pytest.mark.parametrize(
    ("caption", "ended"),
    [
        ("A red ball. It is very round. It is very round. It is", "A red ball. It is very round."),
        ("a dog and a dog and a dog and a dog", "a dog and…"),
        ("a red red red red ball", "a red…"),
        ("A dog runs. . . . . . . . . .", "A dog runs."),
        ("A dog runs............", "A dog runs."),
        ("一只狗在草地上跑。一只狗在草地上跑。一只狗在", "一只狗在草地上跑。"),
        ("நாய் ஓடுகிறது. நாய் ஓடுகிறது. நாய் ஓடுகிறது. நாய்", "நாய் ஓடுகிறது."),
        (
            "It is made of a soft and light fabric. Wear it out. It is made of a soft and light fabric too.",
            "It is made of a soft and light fabric. Wear it out.",
        ),
    ],
)
def test_a_loop_is_removed(caption, ended):
    assert Endings().end(caption, reached_limit=False) == (ended, "loop")


@pytest.mark.parametrize(
    ("caption", "ended"),
    [
        ("A red ball. The light comes from", "A red ball."),
        ("A red ball. It is round.", "A red ball. It is round."),
        ('He says "Stop!" Then he', 'He says "Stop!"'),
        ("Mr. Smith and J. Doe carry 2.5 kg of", "Mr. Smith and J. Doe carry 2.5 kg of…"),
        ("कुत्ता दौड़ रहा है। वह बहुत", "कुत्ता दौड़ रहा है।"),
        ("a dog runs on the grass,", "a dog runs on the grass…"),
    ],
)
def test_a_caption_at_the_limit_ends_with_a_whole_sentence_or_the_mark(caption, ended):
    assert Endings().end(caption, reached_limit=True) == (ended, "cut")


@pytest.mark.parametrize(
    "caption",
    [
        "a man in a red shirt talks to a man in a red shirt",
        "A very, very, very big dog.",
        "A cheque for 1000000000000 dollars",
        "A bottle of vitamin A",
        "",
    ],
)
def test_a_sound_caption_stays(caption):
    assert Endings().end(caption, reached_limit=False) == (caption, "")


def test_the_training_captions_decide_what_is_a_flaw():
    assert Endings().end(REPORT, False).flaw == "loop"
    assert Endings.learn([REPORT] * 3).end(REPORT, False) == (REPORT, "")
    assert Endings.learn(["A dog.", "A cat!"]).end("A dog on grass", False) == ("A dog on grass…", "cut")
    assert Endings.learn(["A dog", "A cat."]).end("A dog on grass", False).flaw == ""
    assert Endings.learn(["a dog"]).end("pills of vitamin a", False).flaw == "cut"
    assert Endings.learn(["vitamin a"]).end("pills of vitamin a", False).flaw == ""
