"""Splitting captions into the words that metrics count, with Stanford's PTB tokenizer or without Java."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import chain, islice
from typing import NamedTuple

from topicap.metrics import java
from topicap.text.words import Language, is_unspaced, join_words, plain_words

SEGMENTED = "text without spaces is split into words by ICU's dictionaries"

# The tokens that pycocoevalcap removes. Its list has brackets too, but in capitals, so tokens such as -lrb-
# never match and remain as words.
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

# The places where Stanford's tokenizer splits a word, as in "do n't" and "gon na".
_JOINED = re.compile(
    rf"(?<=\w)(?={_CLITIC})|(?<=\bcan)(?=not\b)|(?<=\b(?:gon|wan))(?=na\b)|(?<=\bgot)(?=ta\b)"
)
_TOKEN = re.compile(
    rf"""
      {_CLITIC} | 'n' | '(?:n|em|till?|cause|[2-9]0s)\b
    | (?:[a-z](?:\.[a-z])* | {_ABBREVIATIONS})\.(?![\w-])    # initials and abbreviations keep their period
    | \d*(?:[.,:]\d+)+ (?:-\w+)*                             # 3.5, 1,000, 10:30
    | [a-z]\w*(?:[.!?][a-z]\w*)+ (?:-\w+)*                   # example.com, or a missing space
    | [a-z]{{1,2}}&[a-z]{{1,2}}\b                             # AT&T
    | {_WORD} (?:[-/]{_WORD})*
    | </?[a-z]\w*>                                           # <unk>
    | [?!]+ | [^\s\x00-\x1f\u200b-\u200f\ud800-\U0010ffff]   # control characters and emoji are dropped
    """,
    re.VERBOSE,
)


def ptb_tokenize(text: str) -> list[str]:
    """Return a caption's lower-case words without punctuation, imitating Stanford's tokenizer in Python."""
    tokens = _TOKEN.findall(_JOINED.sub(" ", text.translate(_PLAIN).lower().replace("&amp;", "&")))
    return [_SPELLINGS.get(token, token) for token in tokens if token not in PUNCTUATION]


def scored_words(caption: str, language: Language) -> list[str]:
    """Return the words of a caption in any language, without starting Java."""
    if is_unspaced(caption):
        # Spaces are removed first, so that a caption gives the same words whether or not it was segmented.
        return plain_words(join_words(plain_words(join_words(caption.split()))))
    return ptb_tokenize(language.lower(caption) if language.turkish else caption)


def stanford_tokenize(captions: Sequence[str]) -> list[str]:
    """Return each caption as pycocoevalcap scores it: a string of lower-case tokens, without punctuation."""
    lines = java.transform(
        [java.bundled("tokenizer/stanford-corenlp-3.4.1.jar")],
        *("edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"),
        lines=captions,
    )
    # Only a plain space separates tokens. The tokenizer writes "1 1/2" as one token, with a no-break space.
    return [" ".join(word for word in line.rstrip().split(" ") if word not in PUNCTUATION) for line in lines]


class Tokenized(NamedTuple):
    """Captions and their references, each as tokens that are joined by spaces."""

    captions: list[str]
    references: list[list[str]]
    notes: list[str]  # one for each way in which the tokens may differ from pycocoevalcap's


def tokenize_for_scoring(
    captions: Sequence[str], references: Sequence[Sequence[str]], language: Language | None = None
) -> Tokenized:
    """Return the tokens from which reported scores are computed. Stanford's tokenizer is used if it runs.

    Without `language`, as for files that belong to no dataset, it is detected from the references.
    """
    texts = [unicodedata.normalize("NFC", text) for text in chain(*references, captions)]
    notes = []
    language = language or Language.detect(texts[: -len(captions)] or texts)
    if language.turkish:
        texts = [language.lower(text) for text in texts]
        notes.append("lower-cased as Turkish")
    try:
        lines = stanford_tokenize(texts)
    except java.JavaError as error:
        lines = [" ".join(scored_words(text, language)) for text in texts]
        notes.append(f"Java-free tokenizer ({error if java.has_java() else 'no Java'})")

    # Stanford's tokenizer would leave a sentence without spaces as a single token.
    unspaced = [index for index, text in enumerate(texts) if is_unspaced(text)]
    if unspaced:
        notes.append(SEGMENTED)
    for index in unspaced:
        lines[index] = " ".join(scored_words(texts[index], language))

    remaining = iter(lines)
    tokenized_references = [list(islice(remaining, len(image))) for image in references]
    return Tokenized(list(remaining), tokenized_references, notes)
