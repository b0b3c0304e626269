"""Running an extractor over image files, into a store."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from topicap.features.extractor import Extractor
from topicap.features.store import FeatureStore
from topicap.features.writer import StoreWriter
from topicap.io.errors import InputError
from topicap.io.progress import progress_bar
from topicap.runtime.prefetch import prefetch

log = logging.getLogger(__name__)


def extract(
    extractor: Extractor, files: Mapping[str, Path], folder: Path, identity: str, *, batch: int, threads: int
) -> list[str]:
    """Add those of `files` (key -> path) that the store lacks. Returns a line for each unreadable one."""
    store, batch = FeatureStore(folder), min(batch, extractor.most_in_a_batch or batch)
    keys = [key for key in files if key not in store]
    log.info(f"Extracting {len(keys):,} images; {len(files) - len(keys):,} are in the store already.")

    images = prefetch(extractor.try_to_read, map(files.__getitem__, keys), threads=threads, ahead=2 * batch)
    unreadable: list[str] = []
    waiting: dict[str, Any] = {}
    with (
        StoreWriter(folder, extractor.origin(identity)) as writer,
        progress_bar("features", len(files), "image", initial=len(files) - len(keys)) as bar,
    ):
        for key, image in zip(keys, images, strict=True):
            if isinstance(image, InputError):
                unreadable.append(str(image))
                log.warning(f"Cannot read {image}")
            else:
                waiting[key] = image
            if waiting and (key == keys[-1] or len(waiting) == batch):
                for done, features in zip(waiting, extractor(list(waiting.values())), strict=True):
                    writer.add(done, features)
                bar.update(len(waiting))
                waiting = {}
    return unreadable
