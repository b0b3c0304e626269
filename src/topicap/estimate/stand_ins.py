"""Captions, photographs and behaviour of the right shape, for timing where the real ones are not at hand."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from topicap.models.decoder import StepDecoder

COCO_OUTPUTS, CAPTIONS_PER_IMAGE = 9_488, 5


def coco_like_captions(images: int) -> list[list[list[str]]]:
    """Image -> caption -> words, with COCO's lengths and Zipf's law."""
    rng = np.random.default_rng(0)
    lengths = 8 + rng.negative_binomial(2, 0.45, images * CAPTIONS_PER_IMAGE)  # their mean is 10.4
    chances = np.arange(1, COCO_OUTPUTS) ** -1.25
    words = rng.choice(len(chances), lengths.sum(), p=chances / chances.sum())
    captions = [[f"w{word}" for word in caption] for caption in np.split(words, lengths.cumsum()[:-1])]
    return [captions[at : at + CAPTIONS_PER_IMAGE] for at in range(0, len(captions), CAPTIONS_PER_IMAGE)]


def coco_like_photograph(folder: Path) -> Path:
    """A JPEG of 640 × 480 and about 160 kB."""
    noise = np.random.default_rng(0).integers(256, size=(120, 160, 3), dtype=np.uint8)
    Image.fromarray(noise).resize((640, 480)).save(folder / "photograph.jpg", quality=85)
    return folder / "photograph.jpg"


def end_as_captions_do(
    decoder: StepDecoder, captions: Iterable[Sequence[str]], end: int, most_words: int
) -> None:
    """An untrained model never stops. Make its searches end at each position with a real caption's chance."""
    lengths = np.array([len(caption) for caption in captions])
    chances = [(lengths == at).sum() / max((lengths >= at).sum(), 1) for at in range(most_words)]
    start, next_logits, position = decoder.start, decoder.next_logits, iter(chances)

    def restart(*arguments: object) -> object:
        nonlocal position
        position = iter(chances)
        return start(*arguments)  # type: ignore[arg-type]

    def decide(*arguments: object) -> tuple[Tensor, object]:
        logits, state = next_logits(*arguments)  # type: ignore[arg-type]
        ends = torch.rand(len(logits), device=logits.device) < next(position)
        logits[:, end] = 60 * ends - 30
        return logits, state

    decoder.start, decoder.next_logits = restart, decide  # type: ignore[assignment, method-assign]
