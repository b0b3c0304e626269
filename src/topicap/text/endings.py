"""Finding the captions that loop or stop in mid-sentence, and ending them cleanly, in any script.

What counts as a loop or as an unfinished sentence depends on the training captions. If those repeat a long
phrase, or have no full stops, then a generated caption may do the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import regex

from topicap.text.words import ABBREVIATIONS, has_letter_or_digit, segment

Flaw = Literal["", "loop", "cut"]
CUT_MARK = "\N{HORIZONTAL ELLIPSIS}"  # ends a caption that stops in mid-sentence
MIN_LOOP_WORDS = 8  # a shorter phrase may occur twice in a sound caption
USUAL_SHARE = 0.95  # what this share of the training captions do is their rule
SAMPLE_SIZE = 2000  # the maximum number of training captions that are examined
DANGLING_WORDS = ("a", "an", "the", "and", "or", "of", "with", "at")

_CLOSERS = r"""[\p{Pe}\p{Pf}"']*"""
_FINAL_PUNCTUATION = regex.compile(rf"\p{{Sentence_Terminal}}{_CLOSERS}$")
_SENTENCE_END = regex.compile(
    rf"""
      (?<! (?i: \b (?: \p{{Cased}} | \d{{1,2}} | approx | \L<abbreviations> ) ) )   # not J., 1. or Mr.
      \. {_CLOSERS} (?= \s+ [^\s\p{{Ll}}\d] | \s*$ )
    | [^\P{{Sentence_Terminal}}.]+ {_CLOSERS}
    """,
    regex.VERBOSE,
    abbreviations=ABBREVIATIONS.split(),
)
_REPEATED_CHARACTERS = regex.compile(r"(\D{1,12}?)\1{7,}")  # as in `........` and `hahahahahahahaha`


class Ended(NamedTuple):
    caption: str
    flaw: Flaw


class _Word(NamedTuple):
    text: str  # in lower case, without the punctuation around it
    start: int  # its position in the caption


@dataclass(frozen=True)
class Endings:
    """The rules that tell a finished caption from one that loops or is cut."""

    loop_words: int = MIN_LOOP_WORDS  # a phrase of this many words that occurs twice is a loop
    punctuated: bool = False  # whether a finished caption ends with a full stop or the like
    dangling: Sequence[str] = DANGLING_WORDS  # the words on which no finished caption ends

    @classmethod
    def learn(cls, captions: Sequence[str]) -> Self:
        """Return the rules that these training captions follow."""
        sample = [caption.strip() for caption in captions[:: len(captions) // SAMPLE_SIZE + 1]]
        repeats = sorted(_longest_repeat(_words(caption)) for caption in sample)
        punctuated = sum(bool(_FINAL_PUNCTUATION.search(caption)) for caption in sample)
        last_words = {caption.rpartition(" ")[2].rstrip(".") for caption in captions}
        return cls(
            loop_words=max(MIN_LOOP_WORDS, repeats[int(USUAL_SHARE * len(repeats))] + 2),
            punctuated=punctuated >= USUAL_SHARE * len(sample),
            dangling=[word for word in DANGLING_WORDS if word not in last_words],
        )

    def loop_start(self, caption: str) -> int | None:
        """Return the position at which the caption starts to repeat itself, or None if it does not."""
        words = _words(caption)
        starts = [words[index].start for index in (_echo(words), _repeat(words, self.loop_words)) if index]
        characters = _REPEATED_CHARACTERS.search(caption)
        if characters:
            starts.append(characters.end(1))
        return min(starts, default=None)

    def end(self, caption: str, reached_limit: bool, max_words: int | None = None) -> Ended:
        """Return the caption without any loop or unfinished sentence, and which of the two it had.

        `reached_limit` says that the search stopped before the model wrote its end token.
        """
        excess = excess_start(caption, max_words)
        if excess is not None:
            caption, reached_limit = caption[:excess], True
        loop_start = self.loop_start(caption)
        if loop_start is not None:
            return Ended(_whole_sentences(caption, loop_start), "loop")
        lacks_full_stop = self.punctuated and not _FINAL_PUNCTUATION.search(caption)
        dangles = caption.rpartition(" ")[2] in self.dangling or caption.endswith(",")
        if reached_limit or lacks_full_stop or dangles:
            return Ended(_whole_sentences(caption, len(caption)), "cut")
        return Ended(caption, "")


def excess_start(caption: str, max_words: int | None) -> int | None:
    """Return the position of the first word beyond `max_words`, or None if the caption is not that long."""
    beyond = _words(caption)[max_words:] if max_words else []
    return beyond[0].start if beyond else None


def _whole_sentences(caption: str, length: int) -> str:
    """Return the whole sentences in the first `length` characters, or else those characters and the mark."""
    kept = caption[:length].rstrip()
    ends = [match.end() for match in _SENTENCE_END.finditer(kept)]
    if ends:
        return kept[: ends[-1]]
    return kept.rstrip(",;: ") + CUT_MARK


def _words(caption: str) -> list[_Word]:
    words, position = [], 0
    for piece in segment(caption).split():
        position = caption.index(piece, position)
        if has_letter_or_digit(piece):
            words.append(_Word(regex.sub(r"^\p{P}+|\p{P}+$", "", piece).casefold(), position))
        position += len(piece)
    return words


def _repeat(words: Sequence[_Word], size: int) -> int | None:
    """Return the index of the first phrase of `size` words that has occurred before, or None."""
    texts, seen = [word.text for word in words], set()
    for index in range(len(texts) - size + 1):
        phrase = tuple(texts[index : index + size])
        if phrase in seen:
            return index
        seen.add(phrase)
    return None


def _longest_repeat(words: Sequence[_Word]) -> int:
    """Return the number of words in the longest phrase that occurs twice, counting up to 100."""
    size = 0
    while size < 100 and _repeat(words, size + 1):
        size += 1
    return size


def _echo(words: Sequence[_Word]) -> int | None:
    """Return the index at which a short phrase starts to follow itself too often, or None.

    That is four times for one word, three times for two or three words, and twice for a longer phrase.
    """
    texts = [word.text for word in words]
    for index in range(len(texts)):
        for size, times in enumerate((4, 3, 3, 2, 2, 2, 2), 1):
            if texts[index : index + size * times] == texts[index : index + size] * times:
                return index + size
    return None
