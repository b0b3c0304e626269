"""Describing how two stored versions of a dataset differ, to explain why models are trained again."""

from pathlib import Path

from topicap.data.dataset import SPLITS
from topicap.data.stored import read_files, read_split


def split_change(earlier: Path, now: Path) -> str | None:
    """Return a sentence on the images that have changed their split, or None if none has."""
    before, after = _splits_by_picture(earlier), _splits_by_picture(now)
    moved = [picture for picture in before if picture in after and before[picture] != after[picture]]
    if not moved:
        return None
    _, file = picture = moved[0]
    return (
        f"{len(moved):,} images are in another split than before: "
        f"{file} was {before[picture]} and is now {after[picture]}"
    )


def _splits_by_picture(dataset: Path) -> dict[tuple[str, str], str]:
    """Return where each image is, by its key and file."""
    places = dict.fromkeys(read_files(dataset), "left out")
    for split in SPLITS:
        places |= {(image.key, image.file): f"in {split}" for image in read_split(dataset, split)}
    return places


def caption_change(earlier: Path, now: Path) -> str | None:
    """Return a sentence on the training captions or tokens that have changed, or None if none has."""
    before = {image.id: image for image in read_split(earlier, "train")}
    pairs = [(before[image.id], image) for image in read_split(now, "train") if image.id in before]
    changed = [(old, new) for old, new in pairs if old.texts != new.texts]
    if changed:
        old, new = changed[0]
        return (
            f"{len(changed):,} training images have other captions than before: "
            f"{new.file} had {old.texts} and now has {new.texts}"
        )
    split = [
        (text, then, tokens)
        for old, new in pairs
        for text, then, tokens in zip(new.texts, old.tokens, new.tokens, strict=True)
        if then != tokens
    ]
    if not split:
        return None
    text, then, tokens = split[0]
    return (
        f"{len(split):,} training captions are split into other words than before: "
        f"{text!r} was {' | '.join(then)} and is now {' | '.join(tokens)}"
    )
