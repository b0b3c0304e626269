"""Splitting a caption into the words that models learn."""

import sys
import unicodedata


class _Characters(dict[int, str | None]):
    """A table for `str.translate` that decides each character when it is first met."""

    def __missing__(self, code: int) -> str | None:
        character = chr(code)
        category = unicodedata.category(character)
        # Letters, numbers and combining marks, but not the invisible marks that follow emoji.
        if category[0] in "LNM" and "VARIATION SELECTOR" not in unicodedata.name(character, ""):
            self[code] = character
        elif category == "Pd" or character.isspace():
            self[code] = " "
        else:
            self[code] = None
        return self[code]


_CHARACTERS = _Characters()


def tokenize(text: str) -> list[str]:
    """Lower-case, split at spaces and hyphens, and drop punctuation: "A man's T-shirt." is a mans t shirt."""
    words = unicodedata.normalize("NFC", text.lower().translate(_CHARACTERS)).split()
    return list(map(sys.intern, words))  # COCO's six million words are thirty thousand strings
