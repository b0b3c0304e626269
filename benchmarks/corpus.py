"""Captions and features of COCO's shape, for timing. Their content does not matter, but their lengths do."""

from collections import Counter
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np

from topicap.data.stored import Example
from topicap.estimate.timing import COCO_OUTPUTS, coco_like_captions, coco_like_photograph
from topicap.features.store import Features
from topicap.io.text import read_json
from topicap.text.tokenizers import Vocabulary
from topicap.text.words import plain_words

OUTPUTS, REGIONS, REGION_WIDTH = COCO_OUTPUTS, 36, 2_048
IMAGES = 5_000
PICTURES = 64  # the images share this many sets of features


@cache
def examples(references: Path | None) -> list[Example]:
    """Return images with captions from a JSON file of `{image: [captions]}`, or with synthetic ones."""
    if references:
        images = [[plain_words(text) for text in texts] for texts in read_json(references).values()]
    else:
        images = coco_like_captions(IMAGES)
    return [
        Example(place, place, "", str(place % PICTURES), [" ".join(words) for words in tokens], tokens)
        for place, tokens in enumerate(images)
    ]


def vocabulary(images: list[Example]) -> Vocabulary:
    """Return the captions' commonest words, padded to the size of the papers' vocabulary."""
    counts = Counter(word for image in images for tokens in image.tokens for word in tokens)
    words = chain((word for word, _ in counts.most_common()), (f"spare{n}" for n in range(OUTPUTS)))
    return Vocabulary(list(words)[: OUTPUTS - len(Vocabulary([]))])


def features(count: int, seed: int = 0) -> list[Features]:
    regions = (
        np.random.default_rng(seed).random((count, REGIONS, REGION_WIDTH), np.float32).astype(np.float16)
    )
    return [Features(image[0], image) for image in regions]


def photographs(folder: Path, count: int) -> dict[str, Path]:
    """Return image paths by key. All keys point to one JPEG file."""
    return dict.fromkeys(map(str, range(count)), coco_like_photograph(folder))
