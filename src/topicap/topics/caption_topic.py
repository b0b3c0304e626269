"""One topic for each caption, from a topic model whose documents are whole images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from topicap.data.dataset import Split
from topicap.data.stored import Example
from topicap.topics.stored import read_posteriors, read_words


def topic_of_captions(folder: Path, split: Split, images: Sequence[Example]) -> list[np.ndarray]:
    """The topic that explains most of a caption's words, given its image's; or else the image's first."""
    (words, word_given_topic), posteriors = read_words(folder), read_posteriors(folder, split)
    numbers = {word: number for number, word in enumerate(words)}

    def topic(tokens: Sequence[str], of_image: np.ndarray) -> int:
        joint = word_given_topic[[numbers[word] for word in tokens if word in numbers]] * of_image
        return int(((joint / joint.sum(1, keepdims=True)).sum(0) if len(joint) else of_image).argmax())

    return [np.array([topic(tokens, posteriors[image.place]) for tokens in image.tokens]) for image in images]
