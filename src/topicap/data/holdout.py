"""Holding pictures out, so that nothing in validation or test has a copy in training.

Images are split in groups. A group is a picture with its copies, and with the pictures that share a record or
a value of `dataset.group_column` with it.
"""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from topicap.data.dataset import SPLITS, Dataset, Image, Split, problem
from topicap.data.pictures import connected, find_copies, outline_of
from topicap.io.errors import InputError

Group = list[Image]
ImageId = int | str
MAX_GROUPS_PER_OUTLINE = 10


@dataclass(frozen=True)
class Draw:
    """The settings of a seeded split."""

    seed: int
    val_share: float
    test_share: float

    def __post_init__(self) -> None:
        if not (self.val_share >= 0 and self.test_share >= 0 and self.val_share + self.test_share < 1):
            raise InputError(
                f"the validation and test shares, {self.val_share} and {self.test_share}, "
                "must not be negative and must add up to less than 1"
            )

    def position(self, key: str) -> float:
        """Return a number from 0 to 1 that depends only on the key and the seed."""
        digest = hashlib.sha256(f"{self.seed}:{key}".encode(errors="replace")).digest()
        return int.from_bytes(digest[:6], "big") / 2**48

    def split_at(self, position: float) -> Split:
        """Return the split for a position from 0 to 1.

        Test and validation take opposite ends, so that changing one share leaves the other split alone.
        """
        if position < self.test_share:
            return "test"
        return "val" if position >= 1 - self.val_share else "train"


def split_by_picture(
    dataset: Dataset,
    labels: Mapping[ImageId, Sequence[str]],
    draw: Draw | None,
    seen: Collection[ImageId],
    drop: bool,
) -> Dataset:
    """Return the dataset with every group in one split.

    1. A group with an image in `seen` goes to training.
    2. If the dataset has no validation or no test images, `draw` takes them from the training groups.
    3. With `drop`, a group that still spans splits keeps only the images in its most held-out one.
    """
    groups = _groups([*dataset.images, *dataset.missing], labels)
    splits = {image.id: image.split for group in groups for image in group}
    name = dataset.split_name
    for group in groups:
        if any(image.id in seen for image in group) and any(image.split != "train" for image in group):
            splits.update((image.id, "train") for image in group)
            name = "lists"

    lacking: list[Split] = [split for split in SPLITS[1:] if split not in splits.values()]
    if draw and lacking:
        training = [group for group in groups if all(splits[image.id] == "train" for image in group)]
        # A dataset whose features are imported may have no image files at all.
        present = {image.id for image in dataset.images or dataset.missing if image.captions}
        for group, split in zip(training, _drawn_splits(training, present, seen, draw, lacking), strict=True):
            splits.update((image.id, split) for image in group)
        name = "seeded" if name == "seeded" else "partly-seeded"

    twins: dict[ImageId, str] = {}  # for each image to drop, the held-out image that it would give away
    for group in groups if drop else ():
        captioned = [image for image in group if image.captions]
        if len(captioned) > 1:
            kept = max(captioned, key=lambda image: SPLITS.index(splits[image.id]))
            for image in captioned:
                if splits[image.id] != splits[kept.id]:
                    twins[image.id] = f"{image.file} for {kept.file} in {splits[kept.id]}"

    def placed(images: Sequence[Image]) -> tuple[Image, ...]:
        return tuple(replace(image, split=splits[image.id]) for image in images if image.id not in twins)

    problems = problem("images dropped, as a copy or a picture of their group is held out", [*twins.values()])
    largest = max(groups, key=len, default=[])
    if len(largest) > max(10, len(splits) / 5):
        files = [image.file for image in largest]
        hint = "if they only look alike, set dataset.near_copies to false"
        problems += problem(f"images that copies, records or the group column make one group ({hint})", files)
    return replace(
        dataset,
        split_name=name,
        images=placed(dataset.images),
        missing=placed(dataset.missing),
        dropped=tuple(image for image in dataset.images if image.id in twins),
        problems=(*dataset.problems, *problems),
    )


def _groups(images: Sequence[Image], labels: Mapping[ImageId, Sequence[str]]) -> list[Group]:
    pairs = find_copies([image.signature for image in images])
    first_with: dict[str, int] = {}
    for index, image in enumerate(images):
        for label in labels.get(image.id, ()):
            pairs.append((first_with.setdefault(label, index), index))
    return [[images[index] for index in group] for group in connected(len(images), pairs)]


def _drawn_splits(
    groups: Sequence[Group],
    present: Collection[ImageId],
    seen: Collection[ImageId],
    draw: Draw,
    lacking: Sequence[Split],
) -> list[Split]:
    """Return a split for each group: "train" or one of `lacking`.

    `present` holds the images that have a file and a caption, and `seen` those that must be in training.
    """
    positions = [draw.position(key) for key in _draw_keys(groups)]
    splits: list[Split] = [split if split in lacking else "train" for split in map(draw.split_at, positions)]
    fixed = {index for index, group in enumerate(groups) if any(image.id in seen for image in group)}
    usable = [index for index, group in enumerate(groups) if any(image.id in present for image in group)]

    def nearest_to(split: Split, donor: Split) -> list[int]:
        """Return the groups that can move from `donor`, starting at the end that `split` is drawn from."""
        movable = [index for index in usable if splits[index] == donor and index not in fixed]
        return sorted(movable, key=positions.__getitem__, reverse=split == "val")

    # A seen group that was drawn to be held out changes places with an unseen one.
    for split in lacking:
        returning = [index for index in fixed if splits[index] == split]
        for index in nearest_to(split, "train")[: len(returning)]:
            splits[index] = split
        for index in returning:
            splits[index] = "train"

    # With few images, a split may be empty. It takes one group from the largest split.
    shares = {"train": 1, "val": draw.val_share, "test": draw.test_share}
    wanted: list[Split] = ["train", *lacking]
    for split in wanted:
        sizes = Counter(splits[index] for index in usable)
        if shares[split] and not sizes[split]:
            donors = [donor for donor, size in sizes.most_common() if size > 1]
            candidates = [index for donor in donors for index in nearest_to(split, donor)]
            if candidates:
                splits[candidates[0]] = split
    return splits


def _draw_keys(groups: Sequence[Group]) -> list[str]:
    """Return what each group's split is drawn from, which no name, number or order affects.

    That is the outline of one of its pictures. Where many groups share an outline, as with a fixed camera,
    they would all land in one split, so their whole signatures serve. A group with no readable picture has
    only its ids.
    """
    pictures = [
        min(
            ((outline_of(image.signature), image.signature) for image in group if image.signature),
            default=None,
        )
        for group in groups
    ]
    groups_with = Counter(picture[0] for picture in pictures if picture)
    keys = []
    for group, picture in zip(groups, pictures, strict=True):
        if picture is None:
            keys.append(min(str(image.id) for image in group))
        else:
            outline, signature = picture
            keys.append(outline if groups_with[outline] <= MAX_GROUPS_PER_OUTLINE else signature)
    return keys


def copies_in_two_splits(images: Sequence[Image]) -> list[str]:
    """Return the problem line for copies that a published split, which is never changed, keeps apart."""
    names = [
        " = ".join(f"{image.file} in {image.split}" for image in group[:3])
        for group in _groups([image for image in images if image.captions], {})
        if len({image.split for image in group}) > 1
    ]
    return problem("the same picture in two splits of a published dataset", names)
