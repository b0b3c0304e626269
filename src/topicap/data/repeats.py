"""Finding the same picture in two splits, which makes held-out scores too good."""

from collections import defaultdict
from collections.abc import Sequence

from topicap.data.dataset import Image
from topicap.data.source import problem


def in_two_splits(images: Sequence[Image], digests: Sequence[str]) -> list[str]:
    copies = defaultdict(list)
    for image, digest in zip(images, digests, strict=True):
        copies[digest].append(image)
    repeated = (same for same in copies.values() if len({image.split for image in same}) > 1)
    names = [" = ".join(f"{image.file} in {image.split}" for image in same[:3]) for same in repeated]
    return problem("the same picture in two splits", names)
