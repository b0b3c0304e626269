"""Lowering the confidence of captions that, as SigLIP judges, do not match their pictures."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import torch

from topicap.inference.photo_captioner import Captioned
from topicap.io.errors import InputError
from topicap.metrics.siglip import SiglipScore

BATCH_SIZE = 64  # the images that are captioned before SigLIP is loaded again
BEST_COSINE = 0.2  # few true captions score higher
SLOPE = 3.0  # chosen on validation images of Flickr8k, where any value from 2 to 5 ranks about as well


def weigh_by_match(
    paths: Sequence[Path], results: Iterable[Captioned | InputError]
) -> Iterator[Captioned | InputError]:
    """Yield the results of these images, with each confidence lowered by how badly its caption matches."""
    metric, pairs = SiglipScore(), zip(paths, results, strict=True)
    metric.threads = torch.get_num_threads()
    while batch := list(islice(pairs, BATCH_SIZE)):
        images, captions = [], []
        for path, result in batch:
            if isinstance(result, Captioned):
                images += [path] * len(result.candidates)
                captions += [candidate.caption for candidate in result.candidates]
        metric.images = images
        cosines = iter(metric.score(captions, []) if captions else [])
        for _, result in batch:
            if isinstance(result, InputError):
                yield result
            else:
                candidates = [
                    candidate._replace(confidence=candidate.confidence * _factor(next(cosines)))
                    for candidate in result.candidates
                ]
                yield Captioned(candidates, result.features)


def _factor(cosine: float) -> float:
    return math.exp(SLOPE * min(cosine - BEST_COSINE, 0))
