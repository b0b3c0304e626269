"""Scripts that are written without spaces: those of Chinese, Japanese, Thai, Lao, Khmer and Burmese."""

import re
from collections.abc import Iterable
from itertools import islice

_LETTERS = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai and Lao, Burmese, Khmer
    "\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\uff66-\uff9f"  # kana
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"  # Chinese characters
)
_RUN = re.compile(f"[{_LETTERS}]+")
_SPACE = re.compile(f"(?<=[{_LETTERS}]) | (?=[{_LETTERS}])")


def is_unspaced(text: str) -> bool:
    return not text.isascii() and bool(_RUN.search(text))


def segment(text: str) -> str:
    """Put spaces around each word in these scripts, as ICU's dictionaries find them."""
    if not is_unspaced(text):
        return text
    from icu4py.breakers import WordBreaker  # here, so that other languages never load its 30 MB of data

    return _RUN.sub(lambda run: f" {' '.join(WordBreaker(run[0], ''))} ", text)


def is_segmented(captions: Iterable[str]) -> bool:
    """Whether their author has put spaces between the words already, so that ICU finds few more."""
    runs = _RUN.findall(" ".join(islice(filter(is_unspaced, captions), 1000)))
    return len(segment(" ".join(runs)).split()) < 1.5 * len(runs)


def join_words(words: list[str]) -> str:
    """A sentence as people write it, with spaces only in the scripts that have them."""
    return _SPACE.sub("", " ".join(words))
