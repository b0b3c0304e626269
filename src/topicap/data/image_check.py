"""Opening every image of a dataset for `topicap inspect`, to find unreadable files and leaked copies."""

import os
from dataclasses import replace

from topicap.data.dataset import Dataset, Image, problem
from topicap.data.holdout import copies_in_two_splits
from topicap.data.images import open_image
from topicap.data.pictures import DECODED_SIDE, signature_of
from topicap.io.errors import InputError
from topicap.io.progress import progress_bar
from topicap.runtime.prefetch import prefetch


def image_problems(dataset: Dataset) -> list[str]:
    """Return messages about the images that cannot be read, and about copies in different splits."""

    def with_signature(image: Image) -> Image | InputError:
        """Return the image with its perceptual signature, or the error from opening it."""
        if image.signature:  # the file was already opened when the dataset was split
            return image
        try:
            return replace(image, signature=signature_of(open_image(dataset.root / image.file, DECODED_SIDE)))
        except InputError as error:
            return error

    readable, unreadable = [], []
    with progress_bar("opening images", len(dataset.images), "image", quiet_for=2) as bar:
        for result in prefetch(with_signature, dataset.images, threads=min(os.cpu_count() or 1, 8), ahead=64):
            if isinstance(result, InputError):
                unreadable.append(str(result).removeprefix(f"{dataset.root}{os.sep}"))
            else:
                readable.append(result)
            bar.update()
    return [*problem("unreadable images", unreadable), *copies_in_two_splits(readable)]
