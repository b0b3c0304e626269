"""Tokenising without Java: an imitation of Stanford's PTB tokenizer, as pycocoevalcap uses it on captions."""

import re
import unicodedata

# What pycocoevalcap removes. It lists the brackets too, but in capitals, so -lrb- and the like stay as words.
PUNCTUATION = frozenset(["''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"])

_PLAIN = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201b", "'")
    | dict.fromkeys('"\u201c\u201d\u00ab\u00bb\u2013\u2014\u2015\u2026', " ")
    | {"\u00ad": ""}
)
_SPELLINGS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
_CLITIC = r"(?:n't|'(?:s|m|d|re|ve|ll))\b"
_ABBREVIATIONS = "mr|mrs|ms|dr|prof|jr|sr|st|mt|ft|ave|blvd|rd|co|corp|inc|ltd|bros|dept|etc|vs"
# Accents and vowel signs belong to their word, but \w leaves them out.
_MARKS = "".join(sign for sign in map(chr, range(0x300, 0x2000)) if unicodedata.category(sign)[0] == "M")
_WORD = rf"(?:[dlo]'(?=\w\w))?[\w{_MARKS}]+"

_JOINED = re.compile(
    rf"(?<=\w)(?={_CLITIC})|(?<=\bcan)(?=not\b)|(?<=\b(?:gon|wan))(?=na\b)|(?<=\bgot)(?=ta\b)"
)
_TOKEN = re.compile(
    rf"""
      {_CLITIC} | 'n' | '(?:n|em|till?|cause|[2-9]0s)\b
    | (?:[a-z](?:\.[a-z])* | {_ABBREVIATIONS})\.(?![\w-])    # initials and abbreviations keep their stop
    | \d*(?:[.,:]\d+)+ (?:-\w+)*                             # 3.5, 1,000, 10:30
    | [a-z]\w*(?:[.!?][a-z]\w*)+ (?:-\w+)*                   # example.com, or a missing space
    | [a-z]{{1,2}}&[a-z]{{1,2}}\b                             # AT&T
    | {_WORD} (?:[-/]{_WORD})*
    | </?[a-z]\w*>                                           # <unk>
    | [?!]+ | [^\s\x00-\x1f\u200b-\u200f\ud800-\U0010ffff]   # control characters and emoji are dropped
    """,
    re.VERBOSE,
)


def tokenize(text: str) -> list[str]:
    """Split a caption into lower-case words, without its punctuation."""
    tokens = _TOKEN.findall(_JOINED.sub(" ", text.translate(_PLAIN).lower().replace("&amp;", "&")))
    return [_SPELLINGS.get(token, token) for token in tokens if token not in PUNCTUATION]
