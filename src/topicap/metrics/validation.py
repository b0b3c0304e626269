"""Quick scores for training curves and reports. None of them needs Java.

They cover captioners (CIDEr and signs of degenerate captions), caption retrieval and topic classification.
"""

from collections.abc import Collection, Sequence

import numpy as np

from topicap.metrics.cider import CiderD
from topicap.metrics.words import scored_words
from topicap.text.endings import CUT_MARK
from topicap.text.words import Language, plain_words

_DANGLING = (
    "a an the and or of with in on at to for from by into onto upon near while as is are his its their"
)
DANGLING = frozenset(_DANGLING.split())  # words on which a complete English caption does not end
RANKS = (1, 5, 10)  # the values of K in Recall@K
FOLD = 1000  # the number of images in each fold of COCO's usual retrieval protocol


class Validation:
    """CIDEr against fixed references. It splits text itself, so models with any tokenizer are comparable."""

    def __init__(self, references: Sequence[Sequence[str]], language: Language) -> None:
        self.language = language
        self.cider = CiderD([[scored_words(text, self.language) for text in image] for image in references])

    def __call__(self, captions: Sequence[str]) -> np.ndarray:
        """Return each image's CIDEr, times 100, given one caption for each image."""
        words = [scored_words(caption, self.language) for caption in captions]
        return 100 * self.cider.score(words, range(len(captions)))


def ends_badly(caption: str) -> bool:
    """Return whether a caption stops in mid-phrase, as in "a dog with a". Reward hacking causes this."""
    return caption.endswith(CUT_MARK) or caption.rpartition(" ")[2] in DANGLING


def variety(
    captions: Sequence[str],
    training: Collection[tuple[str, ...]],
    language: Language,
    common: Collection[str],
) -> dict[str, float]:
    """Return three measures of how varied the captions are.

    `repeated` is the percentage of words that repeat an earlier word of their caption, not counting `common`
    words. `copied` is the percentage of captions found in `training`. `distinct` counts the different words.
    """
    tokenized = [tuple(plain_words(caption, language)) for caption in captions]
    content_words = [[word for word in words if word not in common] for words in tokenized]
    repeats = sum(len(words) - len(set(words)) for words in content_words)
    return {
        "repeated": 100 * repeats / max(1, sum(map(len, content_words))),
        "copied": 100 * sum(words in training for words in tokenized) / len(tokenized),
        "distinct": len({word for words in tokenized for word in words}),
    }


def recall_at(distance: np.ndarray, owner: np.ndarray) -> dict[str, float]:
    """Return Recall@K: the percentage of images that have one of their own captions among their K nearest.

    `distance` is [images, captions], and `owner` gives the index of each caption's image. A tie counts as a
    miss, so a model that gives all captions the same distance scores 0.
    """
    closer_captions = np.empty(len(distance), int)
    for image, to_captions in enumerate(distance):
        is_own = owner == image
        closer_captions[image] = np.count_nonzero(to_captions[~is_own] <= to_captions[is_own].min())
    return {f"recall{rank}": 100 * float(np.mean(closer_captions < rank)) for rank in RANKS}


def recall_in_folds(distance: np.ndarray, owner: np.ndarray, fold: int = FOLD) -> dict[str, float]:
    """Return Recall@K averaged over groups of `fold` images, each ranking only that group's captions."""
    folds = []
    for start in range(0, len(distance) - fold + 1, fold):
        inside = (owner >= start) & (owner < start + fold)
        folds.append(recall_at(distance[start : start + fold, inside], owner[inside] - start))
    return {name: float(np.mean([scores[name] for scores in folds])) for name in folds[0]}


def label_scores(predicted: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """Return the precision, recall, F1 and F2 of multi-label predictions, in percent, averaged over images.

    Both arguments are boolean [images, labels]. A ratio whose denominator is 0 counts as 0.
    """
    hits, guesses, labels = (predicted & true).sum(1), predicted.sum(1), true.sum(1)
    ratios = {
        "precision": (hits, guesses),
        "recall": (hits, labels),
        "f1": (2 * hits, guesses + labels),
        "f2": (5 * hits, guesses + 4 * labels),
    }
    return {name: 100 * float(np.mean(top / np.maximum(bottom, 1))) for name, (top, bottom) in ratios.items()}
