"""Writing to a feature store: image by image in bounded memory, or by linking other stores' files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from time import monotonic
from typing import Any, Self

from topicap.features.store import Features, FeatureStore, Shard, write_shard
from topicap.io.errors import InputError
from topicap.io.files import link_or_copy

SHARD_BYTES = 2**27  # This limits the memory that a job holds.
SHARD_SECONDS = 60  # This limits the work that a killed job loses.


class StoreWriter:
    """Buffers images' features, and writes a new file whenever the buffer is large or a minute old."""

    def __init__(self, folder: Path, origin: Mapping[str, Any]) -> None:
        self.folder, self.origin = folder, origin
        self._buffer: dict[str, Features] = {}
        self._bytes, self._written_at = 0, monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Write the buffer, even after an error, because its images are finished."""
        self._write()

    def add(self, key: str, features: Features) -> None:
        """Add one image's features under its key."""
        first = next(iter(self._buffer.values()), features)
        # In one file, either all images have boxes or none has.
        if (first.boxes is None) != (features.boxes is None):
            self._write()
        self._buffer[key] = features
        self._bytes += features.regions.nbytes
        if self._bytes >= SHARD_BYTES or monotonic() - self._written_at > SHARD_SECONDS:
            self._write()

    def _write(self) -> None:
        buffer, self._buffer, self._bytes = self._buffer, {}, 0
        if buffer:
            write_shard(self.folder, buffer, self.origin)
        self._written_at = monotonic()


def adopt_shards(folder: Path, others: Sequence[Path], wanted: set[str], identity: str) -> None:
    """Link into `folder` the files of other stores that hold any `wanted` key and have this `identity`."""
    store = FeatureStore(folder)
    lacking = {key for key in wanted if key not in store}
    for other in others:
        for path in sorted(other.glob("*.arrow")):
            try:
                shard = Shard(path)
            except InputError:
                continue  # The images in another store's damaged file are simply extracted again.
            if shard.origin["identity"] != identity:
                break
            if not lacking.isdisjoint(shard.keys):
                link_or_copy(path, folder / path.name)
                lacking.difference_update(shard.keys)
