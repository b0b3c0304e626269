"""Asking the nearest-neighbour baseline for more captions than it has."""

import numpy as np
import pytest

from topicap.features.store import Features
from topicap.inference.captioner import Captioner
from topicap.inference.settings import SearchSettings
from topicap.models.decoder import Sizes
from topicap.models.nearest import Nearest
from topicap.models.settings import model_settings
from topicap.text.tokenizers import WholeCaptions

CAPTIONS = [["a red ball", "the ball is red"], ["a blue ball"], ["a dog"], ["a cat"]]


@pytest.mark.parametrize(
    "options",
    [{}, {"length_penalty": 10}, {"groups": 2, "diversity": 1e6}, {"top_p": 1, "temperature": 1e9}],
)
def test_it_offers_only_whole_captions_of_the_neighbours(options):
    tokenizer = WholeCaptions.of(CAPTIONS)
    settings = model_settings({"decoder": "nearest", "attention": "none", "neighbours": 2})
    decoder = Nearest(settings, Sizes(len(tokenizer), 4, 4, captions=CAPTIONS))
    decoder.remember(np.eye(4))
    pooled = np.array([1, 0.9, 0, 0], np.float16)

    (found,) = Captioner(decoder, tokenizer, {}, 2).candidates(
        [Features(pooled, pooled[None])], 1, SearchSettings(**options), count=20
    )
    assert {candidate.caption for candidate in found} == {*CAPTIONS[0], *CAPTIONS[1]}
    assert all(candidate.probability > 0 for candidate in found)
