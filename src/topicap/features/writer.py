"""Filling a feature store: image by image in bounded memory, or with the files of other stores."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from time import monotonic
from typing import Any, Self

from topicap.features.store import Features, FeatureStore, Shard, write_shard
from topicap.io.errors import InputError
from topicap.io.files import link_or_copy

SHARD_BYTES = 2**27  # bounds the memory that a job holds
SHARD_SECONDS = 60  # bounds the work that a killed job loses


class StoreWriter:
    def __init__(self, folder: Path, origin: Mapping[str, Any]) -> None:
        self.folder, self.origin = folder, origin
        self._held: dict[str, Features] = {}
        self._bytes, self._written_at = 0, monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """After an error too: what is held is finished work."""
        self._write()

    def add(self, key: str, features: Features) -> None:
        first = next(iter(self._held.values()), features)
        if (first.boxes is None) != (features.boxes is None):  # a file has boxes for all or for none
            self._write()
        self._held[key] = features
        self._bytes += features.regions.nbytes
        if self._bytes >= SHARD_BYTES or monotonic() - self._written_at > SHARD_SECONDS:
            self._write()

    def _write(self) -> None:
        held, self._held, self._bytes = self._held, {}, 0
        if held:
            write_shard(self.folder, held, self.origin)
        self._written_at = monotonic()


def adopt_shards(folder: Path, others: Sequence[Path], wanted: set[str], identity: str) -> None:
    """Link the files of other stores that hold wanted images, if the same extractor made them."""
    store = FeatureStore(folder)
    lacking = {key for key in wanted if key not in store}
    for other in others:
        for path in sorted(other.glob("*.arrow")):
            try:
                shard = Shard(path)
            except InputError:
                continue  # another store's damage is no reason to stop: those images are extracted again
            if shard.origin["identity"] != identity:
                break
            if not lacking.isdisjoint(shard.keys):
                link_or_copy(path, folder / path.name)
                lacking.difference_update(shard.keys)
