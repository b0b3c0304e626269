"""A caption's words as validation and the scores without Java count them, in any language."""

from topicap.metrics import ptb
from topicap.text.tokens import Writing, tokenize
from topicap.text.unspaced import is_unspaced, join_words


def scored_words(caption: str, writing: Writing) -> list[str]:
    if is_unspaced(caption):  # joined first, so that captions that came segmented are split like the others
        return tokenize(join_words(caption.split()))
    return ptb.tokenize(writing.lower(caption) if writing.turkish else caption)
