"""The feature store: a folder of Arrow files in half precision, read through memory maps.

Each file is written whole and never changed, so extraction resumes by adding files, and stores share
files through hard links. An image is found by its key: the digest of its bytes, or for imported features,
which need no image, its id.
"""

import json
import logging
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from time import monotonic
from typing import Any, Self

import numpy as np
import pyarrow as pa
from filelock import FileLock

from topicap.data.stored import Example
from topicap.features.settings import IMPORTED
from topicap.io.errors import InputError
from topicap.io.files import atomic, check_format, link_or_copy
from topicap.io.progress import progress_bar

FORMAT = 1


@dataclass(frozen=True)
class Features:
    """The features of one image."""

    pooled: np.ndarray  # [P]
    regions: np.ndarray  # [R, D]; R may differ between images
    boxes: np.ndarray | None = None  # [R, 4]: left, top, right, bottom, in pixels of the upright picture
    others: tuple["Features", ...] = ()  # for an ensemble, the same image from its other backbones
    prompt: str | None = (
        None  # for a pretrained decoder, what to ask in place of its own prompt; never stored
    )

    @classmethod
    def of_regions(cls, regions: np.ndarray, boxes: np.ndarray | None = None) -> "Features":
        """Build features from regions [R, D] or a feature map [height, width, D], pooled by their mean.

        Unusable values raise a ValueError whose message completes a sentence such as "image 42 ...".
        """
        if regions.ndim not in (2, 3) or not regions.size or regions.dtype.kind not in "fiu":
            raise ValueError(f"holds {regions.dtype} of shape {regions.shape}, not regions × width numbers")
        regions = regions.reshape(-1, regions.shape[-1])
        if not np.abs(regions).max() <= np.finfo(np.float16).max:
            raise ValueError("has a value that is not finite, or too large for half precision")
        boxes = boxes.astype(np.float32) if boxes is not None and boxes.shape == (len(regions), 4) else None
        return cls(regions.mean(0, np.float32).astype(np.float16), regions.astype(np.float16), boxes)


def write_shard(folder: Path, features: Mapping[str, Features], origin: Mapping[str, Any]) -> None:
    """Add a file to the store. `origin` says what made the features: the backbone and its preprocessing."""
    images = list(features.values())
    offsets = np.cumsum([0, *(len(image.regions) for image in images)], dtype=np.int32)
    table = pa.table(
        {
            "key": pa.array(list(features), pa.string()),
            "pooled": _vectors(np.stack([image.pooled for image in images])),
            "regions": pa.ListArray.from_arrays(
                offsets, _vectors(np.concatenate([i.regions for i in images]))
            ),
        },
        metadata={"format": str(FORMAT), "origin": json.dumps(origin, sort_keys=True)},
    )
    if boxes := [image.boxes for image in images if image.boxes is not None]:
        corners = pa.FixedSizeListArray.from_arrays(np.concatenate(boxes, dtype=np.float32).ravel(), 4)
        table = table.append_column("boxes", pa.ListArray.from_arrays(offsets, corners))
    name = sha256(" ".join(features).encode()).hexdigest()[:16]
    with atomic(folder / f"{name}.arrow") as scratch, pa.ipc.new_file(str(scratch), table.schema) as writer:
        writer.write_table(table)


def _vectors(matrix: np.ndarray) -> pa.FixedSizeListArray:
    return pa.FixedSizeListArray.from_arrays(matrix.astype(np.float16, copy=False).ravel(), matrix.shape[1])


class Shard:
    """One Arrow file of a store. Its arrays are views into a memory map, so nothing is copied."""

    def __init__(self, path: Path) -> None:
        try:
            with pa.memory_map(str(path)) as mapped:  # the map outlives the file handle
                reader = pa.ipc.open_file(mapped)
                metadata = reader.schema.metadata or {}
                check_format(path, metadata.get(b"format", b"none").decode(), FORMAT)
                batch = reader.get_batch(0)
        except (OSError, pa.ArrowInvalid) as error:
            raise InputError(
                f"{path} is damaged ({error}). Delete its folder to extract it again."
            ) from error
        self.origin: dict[str, Any] = json.loads(metadata[b"origin"])
        self.keys: list[str] = batch["key"].to_pylist()
        self.pooled = _matrix(batch["pooled"])
        self.regions = _matrix(batch["regions"].values)
        self.boxes = _matrix(batch["boxes"].values) if "boxes" in batch.schema.names else None
        self.offsets: np.ndarray = batch["regions"].offsets.to_numpy()


def _matrix(vectors: pa.FixedSizeListArray) -> np.ndarray:
    return vectors.values.to_numpy().reshape(len(vectors), vectors.type.list_size)


class FeatureStore:
    """Read-only access to the features in a store's folder: `store[key]` returns an image's."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._shards = [Shard(path) for path in sorted(folder.glob("*.arrow"))]
        self._places = {key: (shard, row) for shard in self._shards for row, key in enumerate(shard.keys)}
        self.joined: list[tuple[FeatureStore, Mapping[str, str]]] = []
        # The rest of the origin may differ, as when a CPU with bf16 adds to what one without it began.
        if len({shard.origin.get("identity") for shard in self._shards}) > 1:
            raise InputError(f"{folder} mixes the features of different backbones")

    @property
    def origin(self) -> dict[str, Any]:
        """The description of the backbone and the preprocessing that made the features."""
        return self._shards[0].origin

    @property
    def widths(self) -> tuple[int, int]:
        """The width of the pooled vector, and the width of a region."""
        return self._shards[0].pooled.shape[1], self._shards[0].regions.shape[1]

    def join(self, other: "FeatureStore", keys: Mapping[str, str]) -> None:
        """From now on, give that store's features as `Features.others`. `keys` maps ours to theirs."""
        self.joined.append((other, keys))

    def key_of(self, image: Example) -> str:
        return str(image.id) if self.origin["backbone"] == IMPORTED else image.key

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def __getitem__(self, key: str) -> Features:
        shard, row = self._places[key]
        own = slice(shard.offsets[row], shard.offsets[row + 1])
        boxes = None if shard.boxes is None else shard.boxes[own]
        others = tuple(other[keys[key]] for other, keys in self.joined)
        return Features(shard.pooled[row], shard.regions[own], boxes, others)

    def take(self, keys: Iterable[str]) -> Sequence[Features]:
        return [self[key] for key in keys]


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
    """Link into `folder` the files of other stores that hold any `wanted` key.

    Only stores with this `identity` are used. It is a digest of the backbone's weights and settings.
    """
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


log = logging.getLogger(__name__)


def local_copy(store: Path, place: str) -> Path:
    """Copy the store into the folder `place`, and return the copy. Jobs on one node share it.

    `place` may hold environment variables. If no copy can be made, this warns and returns `store`.
    """
    expanded = os.path.expandvars(place)
    folder = Path(expanded).expanduser() / f"topicap-features-{os.getuid()}" / store.name
    try:
        if "$" in expanded:
            raise OSError("it names a variable that is not set here")
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            _mirror(store, folder)
    except OSError as error:
        log.warning(f"compute.local_copy: {place} cannot be used ({error}). Reading {store} in place.")
        return store
    return folder


def _mirror(store: Path, folder: Path) -> None:
    """Make `folder` hold the store's files.

    Names are enough to compare, because a store's files never change and each is copied atomically.
    """
    files = {path.name: path for path in store.glob("*.arrow")}
    for path in [*folder.glob("*.arrow"), *folder.glob(".*.partial")]:
        if path.name not in files:
            path.unlink()
    lacking = [path for name, path in files.items() if not (folder / name).exists()]
    size = sum(path.stat().st_size for path in lacking)
    if size > shutil.disk_usage(folder).free:
        raise OSError(f"it has no room for {size / 1e9:.1f} GB")
    with progress_bar("copying features", size, "B", quiet_for=5) as bar:
        for path in [*lacking, *store.glob("skipped.json")]:
            with atomic(folder / path.name) as scratch:
                shutil.copyfile(path, scratch)
            bar.update(path.stat().st_size)
