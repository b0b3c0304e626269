"""CIDEr as validation computes it: without Java, and from the same words for every kind of model."""

from collections.abc import Sequence

import numpy as np

from topicap.metrics.cider import CiderD
from topicap.metrics.words import scored_words
from topicap.text.tokens import Writing


class Validation:
    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        self.writing = Writing.of([text for image in references for text in image])
        self.cider = CiderD([[scored_words(text, self.writing) for text in image] for image in references])

    def __call__(self, captions: Sequence[str]) -> np.ndarray:
        """Each image's CIDEr, times 100."""
        words = [scored_words(caption, self.writing) for caption in captions]
        return 100 * self.cider.score(words, range(len(captions)))
