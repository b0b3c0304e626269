"""Choosing the test images that a figure shows. Planning uses this too, so it imports no matplotlib."""

from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath
from typing import Protocol, TypeVar

from topicap.data.stored import Example, read_split
from topicap.io.errors import InputError, some_of


class NamedImage(Protocol):
    @property
    def id(self) -> int | str: ...

    @property
    def file(self) -> str: ...


Image = TypeVar("Image", bound=NamedImage)


def choose_images(
    test_images: Sequence[Image], unusable: Collection[str], chosen: Sequence[str]
) -> list[Image]:
    """Return the test images that `chosen` names, in its order, or all the usable ones if it is empty.

    An image is named by its path in the dataset, its file name or its id. `unusable` holds the paths of the
    images whose file is missing or unreadable.
    """
    if not chosen:
        usable = [image for image in test_images if image.file not in unusable]
        if not usable:
            raise InputError(
                "The figure shows test images, but the dataset's folder has none of their files, such as "
                f"{test_images[0].file}. Add the images, or ask only for tables, which need none."
            )
        return usable

    images = []
    for name in chosen:
        matches = [image for image in test_images if image.file == name] or [
            image for image in test_images if name in (str(image.id), PurePosixPath(image.file).name)
        ]
        if not matches:
            raise InputError(
                f"papers.images names {name}, which is not in the test split. "
                f"The test images include {some_of([image.file for image in test_images])}."
            )
        if len(matches) > 1:
            raise InputError(
                f"papers.images names {name}, which matches several test images. "
                f"Give one of their paths instead: {some_of([image.file for image in matches])}."
            )
        if matches[0].file in unusable:
            raise InputError(
                f"papers.images names {name}, but the file {matches[0].file} is missing or unreadable. "
                "Add the file, or choose another image."
            )
        images.append(matches[0])
    return images


def captioned_images(dataset: Path, captioned: Collection[int | str], chosen: Sequence[str]) -> list[Example]:
    """Return `choose_images` for a finished run. `captioned` holds the ids of the images with a caption."""
    test_images = read_split(dataset, "test")
    unusable = {image.file for image in test_images if not image.key or image.id not in captioned}
    return choose_images(test_images, unusable, chosen)
