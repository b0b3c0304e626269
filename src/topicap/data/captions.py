"""Giving a source's captions their tokens, and keeping them within the limit."""

from topicap.data.dataset import Caption
from topicap.data.names import image_key
from topicap.data.source import Source
from topicap.io.errors import InputError
from topicap.text.tokens import Writing, tokenize, tokenize_as_karpathy

MOST_CHARACTERS = 2_000  # of a caption
PUBLISHED = ("coco", "flickr8k", "flickr30k")
# What spreadsheets, R, pandas and databases write in a cell that has no value.
_NO_VALUE = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "nil", "undefined", "\\n"}
_NO_VALUE |= {"#value!", "#ref!", "#name?", "#null!", "#error!"}


def is_empty(text: str) -> bool:
    return text.strip().lower() in _NO_VALUE


def limit_captions(source: Source) -> None:
    for entry in source.entries:
        for caption in entry.captions:
            if len(caption.text) > MOST_CHARACTERS:
                raise InputError(
                    f"{source.origin}: a caption of {entry.name} has {len(caption.text):,} characters, "
                    f"and the limit is {MOST_CHARACTERS:,}."
                )


def adopt_tokens(source: Source, tokenized: Source) -> None:
    """Take Karpathy's imgid, and his tokens for the captions that he has. Edited ones keep theirs."""
    theirs = {image_key(entry.name): entry for entry in tokenized.entries}
    for entry in source.entries:
        if not (his := theirs.get(image_key(entry.name))):
            continue
        tokens, entry.imgid = {"".join(c.text.split()): c.tokens for c in his.captions}, his.imgid
        entry.captions = [
            Caption(c.text, tokens.get("".join(c.text.split()), c.tokens)) for c in entry.captions
        ]


def add_tokens(source: Source) -> None:
    """COCO's and Flickr's English captions get the papers' tokens. Their translations do not."""
    texts = [caption.text for entry in source.entries for caption in entry.captions]
    is_published = source.name in PUBLISHED and sum(map(str.isascii, texts)) >= 0.9 * len(texts)
    given = (" ".join(c.tokens) or c.text for entry in source.entries for c in entry.captions)
    writing = Writing() if is_published else Writing.of(list(given))

    def tokens(caption: Caption) -> tuple[str, ...]:
        if not caption.tokens and is_published:
            return tuple(tokenize_as_karpathy(caption.text))
        if caption.tokens:
            return tuple(writing.split(writing.lower(" ".join(caption.tokens))))
        return () if is_empty(caption.text) else tuple(tokenize(caption.text, writing))

    for entry in source.entries:
        entry.captions = [Caption(caption.text, tokens(caption)) for caption in entry.captions]
