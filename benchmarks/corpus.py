"""Captions and features of COCO's shape, for timing. Their content does not matter, but their lengths do."""

from collections import Counter
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image

from topicap.data.stored import Example
from topicap.features.store import Features
from topicap.io.text import read_json
from topicap.text.tokens import tokenize
from topicap.text.vocabulary import Vocabulary

OUTPUTS, REGIONS, REGION_WIDTH = 9_488, 36, 2_048
IMAGES, CAPTIONS_PER_IMAGE = 5_000, 5
PICTURES = 64  # the images share this many sets of features


@cache
def examples(references: Path | None) -> list[Example]:
    """From a JSON file of `{image: [captions]}`, or else generated with Zipf's law."""
    if references:
        images = [[tokenize(text) for text in texts] for texts in read_json(references).values()]
    else:
        rng = np.random.default_rng(0)
        lengths = 8 + rng.negative_binomial(2, 0.45, IMAGES * CAPTIONS_PER_IMAGE)  # mean 10.4, as COCO's
        chances = np.arange(1, OUTPUTS) ** -1.25
        words = rng.choice(len(chances), lengths.sum(), p=chances / chances.sum())
        captions = [[f"w{word}" for word in caption] for caption in np.split(words, lengths.cumsum()[:-1])]
        images = [
            captions[at : at + CAPTIONS_PER_IMAGE] for at in range(0, len(captions), CAPTIONS_PER_IMAGE)
        ]
    return [
        Example(place, place, "", str(place % PICTURES), [" ".join(words) for words in tokens], tokens)
        for place, tokens in enumerate(images)
    ]


def vocabulary(images: list[Example]) -> Vocabulary:
    """The captions' commonest words, filled up to the papers' number of outputs."""
    counts = Counter(word for image in images for tokens in image.tokens for word in tokens)
    words = chain((word for word, _ in counts.most_common()), (f"spare{n}" for n in range(OUTPUTS)))
    return Vocabulary(list(words)[: OUTPUTS - len(Vocabulary([]))])


def features(count: int, seed: int = 0) -> list[Features]:
    regions = (
        np.random.default_rng(seed).random((count, REGIONS, REGION_WIDTH), np.float32).astype(np.float16)
    )
    return [Features(image[0], image) for image in regions]


def chances_to_end(images: list[Example], most_words: int) -> list[float]:
    """For each position, the share of the captions that reach it which end there."""
    lengths = np.array([len(tokens) for image in images for tokens in image.tokens])
    return [(lengths == at).sum() / max((lengths >= at).sum(), 1) for at in range(most_words)]


def photographs(folder: Path, count: int) -> dict[str, Path]:
    """By key. One JPEG of 640 × 480 and about 160 kB, as COCO's are, stands for them all."""
    noise = np.random.default_rng(0).integers(256, size=(120, 160, 3), dtype=np.uint8)
    Image.fromarray(noise).resize((640, 480)).save(folder / "photograph.jpg", quality=85)
    return dict.fromkeys(map(str, range(count)), folder / "photograph.jpg")
