"""Signs of a model that stutters, copies or says little, which no score shows."""

from collections.abc import Collection, Sequence

from topicap.text.tokens import Writing, tokenize


def variety(
    captions: Sequence[str], training: Collection[tuple[str, ...]], writing: Writing, common: Collection[str]
) -> dict[str, float]:
    """Percentages of repeated words, `common` ones aside, and of copied captions; the distinct words."""
    words = [tuple(tokenize(caption, writing)) for caption in captions]
    telling = [[word for word in own if word not in common] for own in words]
    return {
        "repeated": 100 * sum(len(own) - len(set(own)) for own in telling) / max(1, sum(map(len, telling))),
        "copied": 100 * sum(own in training for own in words) / len(words),
        "distinct": len({word for own in words for word in own}),
    }
