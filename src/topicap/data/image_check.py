"""Opening every image of a dataset, to find what would otherwise stop a run or spoil its scores."""

import hashlib
import os
from pathlib import Path

from topicap.data.dataset import Dataset
from topicap.data.images import open_image
from topicap.data.repeats import in_two_splits
from topicap.data.source import problem
from topicap.io.errors import InputError
from topicap.io.progress import progress_bar
from topicap.runtime.prefetch import prefetch


def image_problems(dataset: Dataset) -> list[str]:
    """Two files are the same picture when their pixels are, whatever their names and metadata."""
    readable, digests, unreadable = [], [], []
    paths, threads = (dataset.root / image.file for image in dataset.images), min(os.cpu_count() or 1, 8)
    with progress_bar("opening images", len(dataset.images), "image", quiet_for=2) as bar:
        for image, found in zip(
            dataset.images, prefetch(_pixels, paths, threads=threads, ahead=64), strict=True
        ):
            if isinstance(found, InputError):
                unreadable.append(str(found).removeprefix(f"{dataset.root}{os.sep}"))
            else:
                readable.append(image)
                digests.append(found)
            bar.update()
    return [*problem("unreadable images", unreadable), *in_two_splits(readable, digests)]


def _pixels(path: Path) -> str | InputError:
    try:
        return hashlib.sha256(open_image(path).tobytes()).hexdigest()
    except InputError as error:
        return error
