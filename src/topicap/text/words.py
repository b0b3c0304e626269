"""Splitting a caption into words, in any script.

There are three ways to split. For `A man's T-shirt (2.5 kg).` they give:

    training_tokens   a | man's | t-shirt | ( | 2.5 | kg | )   what a word-level model learns to write
    karpathy_tokens   a | mans | t | shirt | 25 | kg           the same, for COCO and Flickr in English
    plain_words       a | mans | t | shirt | 2.5 | kg          for counting words and comparing captions

A dataset's `Language` chooses between the first two.
"""

import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import regex

_DOTLESS_I = "\N{LATIN SMALL LETTER DOTLESS I}"
_DOTTED_I = "\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}"


@dataclass(frozen=True)
class Language:
    """The conventions of a set of captions that splitting needs and that one caption does not reveal.

    A dataset's language is detected when the dataset is read, and is stored with it.
    """

    turkish: bool = False  # the lower case of I is the dotless i
    segmented: bool = False  # Chinese, Japanese or Thai that already has spaces between its words
    karpathy: bool = False  # COCO's or Flickr's English captions, which are split as in the papers

    @classmethod
    def detect(cls, captions: Sequence[str], published: bool = False) -> "Language":
        """Return the language of the captions. Set `published` if they describe COCO's or Flickr's images."""
        if published and sum(map(str.isascii, captions)) >= 0.9 * len(captions):  # not a translation
            return cls(karpathy=True)
        with_turkish_i = sum(_DOTLESS_I in text or _DOTTED_I in text for text in captions)
        return cls(turkish=with_turkish_i > len(captions) / 5, segmented=is_segmented(captions))

    def tokenize(self, text: str) -> list[str]:
        """Return the tokens that a word-level model is trained to write for a caption in this language."""
        return karpathy_tokens(text) if self.karpathy else training_tokens(text, self)

    def lower(self, text: str) -> str:
        """Return the text in lower case, with composed accents."""
        if not text.isascii():
            text = unicodedata.normalize("NFC", text).replace(_DOTTED_I, "i")
        if self.turkish:
            text = text.replace("I", _DOTLESS_I)
        return text.lower()

    def split(self, text: str) -> list[str]:
        """Split text at its spaces, and between the words of scripts that are written without spaces."""
        return _split_at_spaces(text if self.segmented else segment(text))


def _split_at_spaces(text: str) -> list[str]:
    words = unicodedata.normalize("NFC", text).split()
    return list(map(sys.intern, words))  # interning stores COCO's six million words as 30,000 strings


# Training tokens
#
# Captions are scored with Stanford's PTB tokenizer. It ignores sentence punctuation, but it distinguishes
# `l'eau` from `l eau` and `mr.` from `mr`, and it counts brackets and symbols as words. A model can only
# match a reference if its tokens keep all of that. So words keep their spelling, and only what the scorer
# ignores is dropped.

# The scorer keeps the full stop after these, even where they are words of another language (Spanish `mar`).
ABBREVIATIONS = """
    adj adm adv al ala alex apr ariz assn assoc asst atty aug ave bancorp bhd bldg blvd brig bros calif capt
    cf cie cmdr co col colo conn corp cos cpl ct dak dec dept det dr drs elec ens esq est etc ext feb fla fri
    ft ga gen gov govs hon inc ind insp intl invt jan jos jr jul jun kan kans ky lieut lt ltd maj mar md
    messrs mfg mich minn mlle mme mo mon mont mr mrs ms msgr mt mtg natl neb nev nov oct okla penn pfc ph plc
    ppte ppty pres prof profs pte ptes pty ptys pvt rd rep reps rev rt sen sens sep sept seq sfc sgt spc sq sr
    st ste supt supts sys tel tenn thu thurs treas tue tues univ va vs vt wed wis wisc wm wyo
"""
_APOSTROPHE = r"['\u2019]"
_LETTER_OR_DIGIT = r"[\p{L}\p{M}\p{N}_]"
_AFTER_APOSTROPHE = r"(?:s|m|d|re|ve|ll|n|em|till?|cause|\d\d|\d0s)\b"  # as in `man 's`, `'n'` and `'90s`
_JOINER = r"""
    (?:
        [-/@'\u2019\u2010\u2011]                    # t-shirt, red/green, l'eau
      | [\u00b7\u055a-\u055e\u05be\u05f3\u05f4]     # marks inside Catalan, Armenian and Hebrew words
      | [\u200c\u200d]+                             # zero-width joiners inside Persian and Indic words
      | (?<=\d) [.,:\u066b\u066c] (?=\d)            # 2.5, 1,200, 10:30
      | (?<=[\p{L}\p{M}]) [.!?] (?=\p{L})     # example.com
      | (?<=\p{L}) \. (?=\d)                      # no.5
    )
"""
_CAPITALS_WITH_AMPERSAND = r"[A-Z]+ (?:[&+][A-Z]+)+ \b"  # the scorer splits `b&w`, but not `B&W`
_TOKEN = regex.compile(
    rf"""
      \p{{L}}++ (?=\ |$)                                                        # most words, found quickly
    | (?i: https?:// \S* [\w/] )
    | (?P<keeps_case> {_CAPITALS_WITH_AMPERSAND} )
    | (?i: [a-z] (?:\.[a-z])* | \L<abbreviations> ) \. (?!{_LETTER_OR_DIGIT})   # u.s., mr.
    | (?i: art | ca | fig | nos? | op | pp ) \. (?=\ \d)                        # no. 5
    | (?: (?<!{_LETTER_OR_DIGIT}) (?:
            [-+] (?=\d) | (?<!\.) \. (?=\d) | [\#@] (?=\p{{L}})                 # -5, .5, a hashtag
          | {_APOSTROPHE} (?=(?i:{_AFTER_APOSTROPHE}))
      ) )?
      {_LETTER_OR_DIGIT}+ (?: {_JOINER} {_LETTER_OR_DIGIT}+ )* (?: {_APOSTROPHE} | [\u055a-\u055e] )?
    | [:;] -? [()] (?!\w) | [?!]{{2,}} | \*+ | \#+ | << | >>                    # one token to the scorer
    | [^\s.,:;!?\-'"`\u2013-\u2015\u2018\u2019\u201b-\u201d\u2026\u00ab\u00bb\p{{C}}\U00010000-\U0010ffff]
    """,
    regex.VERBOSE,
    abbreviations=ABBREVIATIONS.split(),
)
# Single quotation marks look like apostrophes, and are told from them by coming in pairs.
_IN_SINGLE_QUOTES = regex.compile(
    rf"(?<!\w)['`\u2018](?!(?i:{_AFTER_APOSTROPHE}))(\S.{{0,200}}?){_APOSTROPHE}(?!\w)"
)
_INVISIBLE = regex.compile(r"[\u00ad\p{Variation_Selector}]")  # soft hyphens, and the marks after emoji


def training_tokens(text: str, language: Language = Language()) -> list[str]:
    """Return a caption's words in lower case, with its symbols and without its sentence punctuation.

    `join_words` turns the tokens into a caption that scores BLEU 100 against the original.
    """
    if not text.isascii():
        text = _INVISIBLE.sub("", unicodedata.normalize("NFC", text))
    unspaced = is_unspaced(text)
    if unspaced and not language.segmented:
        text = segment(text)
    if "'" in text or "\u2019" in text:
        text = _IN_SINGLE_QUOTES.sub(r" \1 ", text)

    lower = language.lower if language.turkish else str.lower
    tokens = [match["keeps_case"] or lower(match[0]) for match in _TOKEN.finditer(text)]
    if unspaced:  # such captions are scored by `plain_words`, which ignores all punctuation
        tokens = list(filter(has_letter_or_digit, tokens))
    return _split_at_spaces(" ".join(tokens))


def has_letter_or_digit(token: str) -> bool:
    """Return whether a token is a word or a number, and not only punctuation or a symbol."""
    return any(map(str.isalnum, token))


# Words without punctuation

_DROPPED_INSIDE_WORDS = "'`\u2018\u2019\u00b4\u00b7\u05f3\u05f4"  # apostrophes; Catalan and Hebrew marks
_KEPT_INSIDE_NUMBERS = ".,:/"
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_INITIALS = re.compile(r"(?<![\w.])[^\W\d](?:\.[^\W\d](?!\w))+")
_OUTSIDE_NUMBERS = re.compile(r"[.,:/](?:(?!\d)|(?<!\d.))")


class _PunctuationTable(dict[int, str]):
    """A table for `str.translate` that is filled as characters are met.

    Letters and digits are kept, dashes become spaces, and `replace` gives the result for anything else.
    """

    def __init__(self, replace: Callable[[str], str]) -> None:
        self._replace = replace

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if "VARIATION SELECTOR" in unicodedata.name(character, ""):  # the invisible marks that follow emoji
            self[code] = ""
        elif category[0] in "LNM":
            self[code] = character
        elif category == "Pd" or character.isspace():
            self[code] = " "
        else:
            self[code] = self._replace(character)
        return self[code]


def _space_unless_inside_word(character: str) -> str:
    if character in _KEPT_INSIDE_NUMBERS:
        return character
    is_invisible = unicodedata.category(character) == "Cf" and character != "\N{ZERO WIDTH SPACE}"
    return "" if is_invisible or character in _DROPPED_INSIDE_WORDS else " "


_SPLIT_AT_PUNCTUATION = _PunctuationTable(_space_unless_inside_word)
_DROP_PUNCTUATION = _PunctuationTable(lambda character: "")


def plain_words(text: str, language: Language = Language()) -> list[str]:
    """Return a caption's words in lower case, without any punctuation except that inside numbers."""
    text = language.lower(text).translate(_SPLIT_AT_PUNCTUATION).rstrip(". ")
    if any(character in text for character in _KEPT_INSIDE_NUMBERS):
        text = _THOUSANDS_SEPARATOR.sub("", text)
        text = _INITIALS.sub(lambda initials: initials[0].replace(".", ""), text)
        text = _OUTSIDE_NUMBERS.sub(" ", text)
    return language.split(text)


def karpathy_tokens(text: str) -> list[str]:
    """Split at spaces and hyphens and drop all other punctuation, which gives the papers' vocabulary."""
    return _split_at_spaces(text.lower().translate(_DROP_PUNCTUATION))


# Scripts that are written without spaces

_UNSPACED_LETTERS = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai and Lao, Burmese, Khmer
    "\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\uff66-\uff9f"  # Japanese kana
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"  # Chinese characters
)
_UNSPACED_TEXT = re.compile(f"[{_UNSPACED_LETTERS}]+")
_SPACE_BESIDE_UNSPACED = re.compile(f"(?<=[{_UNSPACED_LETTERS}]) | (?=[{_UNSPACED_LETTERS}])")


def is_unspaced(text: str) -> bool:
    """Return whether the text has any Chinese, Japanese, Thai, Lao, Khmer or Burmese letter."""
    return not text.isascii() and bool(_UNSPACED_TEXT.search(text))


def segment(text: str) -> str:
    """Return the text with spaces around each word of those scripts, as ICU's dictionaries find them."""
    if not is_unspaced(text):
        return text
    from icu4py.breakers import WordBreaker  # imported late, so other languages never load its 30 MB of data

    return _UNSPACED_TEXT.sub(lambda match: f" {' '.join(WordBreaker(match[0], ''))} ", text)


def is_segmented(captions: Iterable[str]) -> bool:
    """Return whether the captions already have spaces between their words, so that ICU finds few more."""
    sample = " ".join(islice(filter(is_unspaced, captions), 1000))
    pieces = _UNSPACED_TEXT.findall(sample)
    return len(segment(" ".join(pieces)).split()) < 1.5 * len(pieces)


def join_words(words: list[str]) -> str:
    """Join words into a caption, with spaces only in the scripts that use them."""
    return _SPACE_BESIDE_UNSPACED.sub("", " ".join(words))


# Stop words

# English function words. gensim's own list would also drop `fire`, `computer`, `front` and `empty`.
_STOP_WORDS = """
    a an the this that these those some any each every all both other another such no
    i me my we us our you your he him his she her it its they them their there here
    itself himself herself themselves who whom whose which what where when while how
    am is are was were be been being has have had having do does did can could will would should may
    and or but nor so as if than then because not very too also just s t
    about above across after against along alongside among around at atop before behind below beneath
    beside between by down during for from in inside into near next of off on onto out outside over
    through to toward towards under underneath up upon with within without
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())
