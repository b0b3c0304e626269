"""Splitting a caption into the words that models learn."""

import re
import sys
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from topicap.text.unspaced import is_segmented, segment

_INSIDE_WORDS = "'`\u2018\u2019\u00b4\u00b7\u05f3\u05f4"  # apostrophes, and Catalan's and Hebrew's signs
_INSIDE_NUMBERS = ".,:/"
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_INITIALS = re.compile(r"(?<![\w.])[^\W\d](?:\.[^\W\d](?!\w))+")
_OUTSIDE_NUMBERS = re.compile(r"[.,:/](?:(?!\d)|(?<!\d.))")
_DOTLESS_I, _DOTTED_I = "\N{LATIN SMALL LETTER DOTLESS I}", "\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}"


class _Characters(dict[int, str]):
    """A table for `str.translate` that keeps letters and digits, and asks `punctuation` about the rest."""

    def __init__(self, punctuation: Callable[[str], str]) -> None:
        self._punctuation = punctuation

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if "VARIATION SELECTOR" in unicodedata.name(character, ""):  # the invisible marks that follow emoji
            self[code] = ""
        elif category[0] in "LNM":
            self[code] = character
        else:
            self[code] = " " if category == "Pd" or character.isspace() else self._punctuation(character)
        return self[code]


def _parting_words(sign: str) -> str:
    is_invisible = unicodedata.category(sign) == "Cf" and sign != "\N{ZERO WIDTH SPACE}"
    return sign if sign in _INSIDE_NUMBERS else "" if sign in _INSIDE_WORDS or is_invisible else " "


_PARTED, _DROPPED = _Characters(_parting_words), _Characters(lambda sign: "")


@dataclass(frozen=True)
class Writing:
    """What tokenizing must know of a set of captions, as one caption does not show it."""

    turkish: bool = False  # a capital I is the capital of the dotless i
    segmented: bool = False  # Chinese, Japanese or Thai that has spaces between its words already

    @classmethod
    def of(cls, captions: Sequence[str]) -> "Writing":
        turkish = sum(_DOTLESS_I in text or _DOTTED_I in text for text in captions)
        return cls(turkish=turkish > len(captions) / 5, segmented=is_segmented(captions))

    def lower(self, text: str) -> str:
        if not text.isascii():
            text = unicodedata.normalize("NFC", text).replace(_DOTTED_I, "i")
        return (text.replace("I", _DOTLESS_I) if self.turkish else text).lower()

    def split(self, text: str) -> list[str]:
        return _words(text if self.segmented else segment(text))


def tokenize(text: str, writing: Writing = Writing()) -> list[str]:
    """Lower-case, and split at spaces and punctuation: "A man's 2.5 kg cat/dog." is a mans 2.5 kg cat dog."""
    text = writing.lower(text).translate(_PARTED).rstrip(". ")
    if any(sign in text for sign in _INSIDE_NUMBERS):
        text = _INITIALS.sub(lambda initials: initials[0].replace(".", ""), _THOUSANDS.sub("", text))
        text = _OUTSIDE_NUMBERS.sub(" ", text)
    return writing.split(text)


def tokenize_as_karpathy(text: str) -> list[str]:
    """Split at spaces and hyphens and drop all other punctuation, which gives the papers' vocabulary."""
    return _words(text.lower().translate(_DROPPED))


def _words(text: str) -> list[str]:
    words = unicodedata.normalize("NFC", text).split()
    return list(map(sys.intern, words))  # COCO's six million words are thirty thousand strings
