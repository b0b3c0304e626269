"""Import region features that were extracted elsewhere, from TSV, NumPy, LMDB or HDF5 files.

Each format has a reader that yields one `Record` for each image, so a file is never held in memory.
`import_features` matches the records to a dataset's images and writes them to a feature store. Nothing is
unpickled.
"""

import base64
import io
import logging
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from topicap.data.names import image_key
from topicap.data.stored import Identity
from topicap.features.settings import IMPORTED
from topicap.features.store import Features, FeatureStore, StoreWriter
from topicap.io.digests import file_stats
from topicap.io.errors import InputError, some_of
from topicap.io.progress import progress_bar

log = logging.getLogger(__name__)

SAMPLE_RECORDS = 20  # how many records are read to learn the shape of the features
TSV_COLUMNS = (6, 10)  # in Anderson's files and in LXMERT's
TSV_HEADERS = ("image_id", "img_id")
FEATURE_KEYS = ("feat", "att_feat", "z", "x")
BOX_KEYS = ("bbox", "boxes")


class Record(NamedTuple):
    """One image's entry in a file of features."""

    name: str  # the image's name in that file
    location: str  # the file and the line, for error messages
    # Decodes the entry, or raises a ValueError that says what is wrong with it. It must be called before
    # the reader moves on to the next record.
    read: Callable[[], Features]

    def describe(self, error: ValueError) -> str:
        """Return a message that names the file, the image and what is wrong with this record."""
        return f"{self.location}: image {self.name} {error}"


def import_features(
    source: Path, images: Sequence[Identity], ids: str, folder: Path, identity: str
) -> list[str]:
    """Add the images' features to the store in `folder`, keyed by image id.

    `identity` is a digest of the source files, which the store records as the origin of its features.
    Returns one message for each image whose features are damaged or absent. A damaged record does not stop
    the import, because the official TSV files hold truncated lines whose image appears again later.
    """
    store = FeatureStore(folder)
    names = ImageNames(images, ids)
    width = sample_features(source)[0].regions.shape[1]
    missing = {str(image.id) for image in images if str(image.id) not in store}
    damaged: dict[str, str] = {}
    unknown_names: list[str] = []
    with (
        StoreWriter(folder, {"identity": identity, "backbone": IMPORTED}) as writer,
        progress_bar("importing", len(images), "image", initial=len(images) - len(missing)) as bar,
    ):
        for record in _read_records(feature_files(source)):
            key = names.find(record)
            if key is None and len(unknown_names) < 3:
                unknown_names.append(record.name[:40])
            if key not in missing:
                continue
            try:
                features = record.read()
                if features.regions.shape[1] != width:
                    raise ValueError(f"has regions {features.regions.shape[1]} wide, and others have {width}")
            except ValueError as error:
                damaged[key] = record.describe(error)
                continue
            writer.add(key, features)
            missing.remove(key)
            bar.update()

    if len(missing) == len(images) and not damaged:
        raise InputError(
            f"{source} holds none of the dataset's images: it has {some_of(unknown_names)}, but the "
            f"dataset's images have names like {images[0].id}. If the features are named by Karpathy's "
            "imgid, put his JSON file into the dataset's folder."
        )
    repeated = damaged.keys() - missing
    if repeated:
        log.info(
            f"Skipped damaged records of images that also have a whole one: {some_of(sorted(repeated))}."
        )
    absent = [f"{source}: image {key} is not there" for key in sorted(missing - damaged.keys())]
    return [message for key, message in damaged.items() if key in missing] + absent


def sample_features(source: Path) -> list[Features]:
    """Read the first few images' features, and return those that have the commonest width.

    This takes a moment however large the files are, so planning uses it to refuse unreadable files before
    any job starts, and `topicap estimate` uses it to learn the features' size.
    """
    files = feature_files(source)
    tsv_widths = {file: _tsv_width(Path(file)) for file, reader in files.items() if reader is _tsv_records}
    file_by_width = {width: file for file, width in tsv_widths.items() if width}
    if len(file_by_width) > 1:
        listed = " and ".join(f"{width} in {file}" for width, file in file_by_width.items())
        raise InputError(f"The regions have different widths: {listed}. Keep one kind of features there.")

    by_width: dict[int, list[Features]] = defaultdict(list)
    errors = []
    for record in islice(_read_records(files), SAMPLE_RECORDS):
        try:
            features = record.read()
            by_width[features.regions.shape[1]].append(features)
        except ValueError as error:
            errors.append(record.describe(error))
    if errors and not by_width:
        raise InputError(f"{errors[0]}. None of the first records in {source} can be read.")
    if not by_width:
        raise InputError(f"{source} holds no features: its files are empty.")
    return max(by_width.values(), key=len)


class ImageNames:
    """Finds the dataset's image for a name in a file of features.

    `ids` says what those names are: `name` (COCO's id, or the image's file name), `imgid` (Karpathy's
    number), or `auto` for either.
    """

    def __init__(self, images: Iterable[Identity], ids: str) -> None:
        self._ids: dict[str, set[str]] = defaultdict(set)
        for image in images:
            names = []
            if ids != "imgid":
                names += [image_key(str(image.id)), image_key(image.file)]
            has_coco_id = isinstance(image.id, int)  # An imgid would be mistaken for another image's COCO id.
            if image.imgid is not None and (ids == "imgid" or (ids == "auto" and not has_coco_id)):
                names.append(str(image.imgid))
            for name in names:
                self._ids[name].add(str(image.id))

    def find(self, record: Record) -> str | None:
        """Return the id of the record's image, or None if the dataset does not have that image."""
        ids = sorted(self._ids.get(image_key(record.name), ()))
        if len(ids) > 1:
            raise InputError(
                f"{record.location}: {record.name} could be any of the images {some_of(ids)}. If it is one "
                "image's file name and another's imgid, set `ids` of these features to name or imgid."
            )
        return ids[0] if ids else None


Reader = Callable[[Path], Iterator[Record]]


def feature_files(source: Path) -> dict[str, Reader]:
    """Return each file of features at or below `source`, with the function that reads its format."""
    readers: dict[str, Reader] = {
        r"\.tsv(\.\d+)?$": _tsv_records,
        r"\.np[yz]$": _numpy_records,
        r"\.lmdb$|(^|/)data\.mdb$": _lmdb_records,
        r"\.(hdf5|h5)$": _hdf5_records,
    }
    patterns = {re.compile(pattern, re.IGNORECASE): reader for pattern, reader in readers.items()}
    files = sorted(file for file, _, _ in file_stats(source) if "__MACOSX" not in file)
    found = {file: reader for file in files for pattern, reader in patterns.items() if pattern.search(file)}
    if not found:
        raise InputError(
            f"{source} holds no region features: expected files that end in .tsv, .tsv.0, .npz, .npy, .lmdb "
            "or .hdf5. If it holds an archive, unpack that first."
        )
    return found


def _read_records(files: dict[str, Reader]) -> Iterator[Record]:
    return chain.from_iterable(reader(Path(file)) for file, reader in files.items())


# TSV: one line for each image. The last three columns are the number of boxes, the boxes and the features.


def _tsv_records(path: Path) -> Iterator[Record]:
    width = _tsv_width(path)
    for name, location, line in _tsv_lines(path):
        yield Record(name, location, partial(_read_tsv_line, line, width))


def _tsv_lines(path: Path) -> Iterator[tuple[str, str, bytes]]:
    """Yield the image's name, the location and the content of each line but the header and blank ones."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            name = line[:200].partition(b"\t")[0].decode("utf-8-sig", "replace").strip()
            if name and name not in TSV_HEADERS:
                yield name, f"{path}, line {number}", line


def _tsv_width(path: Path) -> int:
    """Return the width of the file's regions, which the format does not state, or 0 for an empty file.

    A truncated line can look like a narrower one, so this is the largest width among the first lines. A first
    line that is not in the format at all raises an InputError.
    """
    lines = list(islice(_tsv_lines(path), SAMPLE_RECORDS))
    if not lines:
        return 0
    name, location, first_line = lines[0]
    try:
        first_boxes, first_values = _split_tsv_line(first_line)
    except ValueError as error:
        raise InputError(
            f"{location}: image {name[:40]} {error}. Is this a file of region features?"
        ) from None
    widths = []
    for _, _, line in lines:
        with suppress(ValueError):
            boxes, values = _split_tsv_line(line)
            if len(values) and len(values) % len(boxes) == 0:
                widths.append(len(values) // len(boxes))
    if not widths:
        raise InputError(
            f"{location}: image {name} has {len(first_values):,} floats, which cannot be divided among "
            f"{len(first_boxes)} boxes. The features must be base64 of float32, with one vector for each box."
        )
    return max(widths)


def _read_tsv_line(line: bytes, width: int) -> Features:
    boxes, values = _split_tsv_line(line)
    return Features.of_regions(_as_matrix(values, len(boxes), width), boxes)


def _split_tsv_line(line: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return the line's boxes as [N, 4], and its features as a flat array."""
    cells = line.strip().split(b"\t")
    if len(cells) not in TSV_COLUMNS:
        raise ValueError(f"has {len(cells)} columns, where Anderson's format has 6 and LXMERT's 10")
    count, boxes, features = cells[-3:]
    if not count.isdigit() or int(count) == 0:
        raise ValueError(f"has {count[:20].decode(errors='replace')!r} as its number of boxes")
    return _as_matrix(_decode_floats(boxes), int(count), 4), _decode_floats(features)


def _decode_floats(cell: bytes) -> np.ndarray:
    """Decode base64 into float32, dropping the incomplete end of a truncated cell."""
    cell = cell.removeprefix(b"b'").removesuffix(b"'")  # Scripts ported to Python 3 write bytes as b'...'.
    try:
        raw = base64.b64decode(cell[: len(cell) // 4 * 4], validate=True)
    except ValueError:
        raise ValueError("has boxes or features that are not base64") from None
    return np.frombuffer(raw, "<f4", count=len(raw) // 4)


def _as_matrix(values: np.ndarray, boxes: int, width: int) -> np.ndarray:
    if len(values) != boxes * width:
        raise ValueError(f"has {len(values):,} floats where {boxes} boxes need {boxes * width:,}")
    return values.reshape(boxes, width)


# NumPy: one .npz or .npy file for each image. LMDB: the bytes of such a file under the image's name.


def _numpy_records(path: Path) -> Iterator[Record]:
    yield Record(path.stem, str(path), partial(_read_numpy, path))


def _read_numpy(source: Path | IO[bytes]) -> Features:
    try:
        stored = np.load(source, allow_pickle=False)
        if isinstance(stored, np.ndarray):
            return Features.of_regions(stored)
        with stored:
            keys = stored.files
            regions = next((stored[key] for key in FEATURE_KEYS if key in keys), None)
            boxes = next((stored[key] for key in BOX_KEYS if key in keys), None)
    except (OSError, EOFError, BadZipFile, zlib.error) as error:
        raise ValueError(f"is damaged ({error})") from error
    except ValueError as error:
        if "pickle" in str(error):
            raise ValueError("is not a NumPy array of numbers") from error
        raise
    if regions is None:
        raise ValueError(f"has the keys {', '.join(keys)}, and none of {', '.join(FEATURE_KEYS)}")
    return Features.of_regions(regions, boxes)


def _lmdb_records(path: Path) -> Iterator[Record]:
    import lmdb  # Imported here to keep planning quick.

    try:
        with lmdb.open(str(path), subdir=False, readonly=True, lock=False) as database:
            # LMDB maps the file into memory, so reading past the end of a truncated one kills the process.
            if (database.info()["last_pgno"] + 1) * database.stat()["psize"] > path.stat().st_size:
                raise InputError(f"{path} is truncated. Download or copy it again.")
            with database.begin() as transaction:
                for key in transaction.cursor().iternext(values=False):
                    name = key.decode(errors="replace")
                    if not name.startswith("__"):
                        yield Record(name, str(path), partial(_read_lmdb_value, transaction, key))
    except lmdb.Error as error:
        raise InputError(f"{path} cannot be read as LMDB: {error}") from error


def _read_lmdb_value(transaction: Any, key: bytes) -> Features:
    return _read_numpy(io.BytesIO(transaction.get(key)))


# HDF5: the datasets <name>_features and, optionally, <name>_boxes.


def _hdf5_records(path: Path) -> Iterator[Record]:
    import h5py  # Imported here to keep planning quick.

    try:
        with h5py.File(path, "r", locking=False) as file:
            for key in file:
                if key.endswith("_features"):
                    name = key.removesuffix("_features")
                    yield Record(name, str(path), partial(_read_hdf5_datasets, file, name))
    except (OSError, RuntimeError) as error:
        raise InputError(f"{path} cannot be read as HDF5: {error}") from error


def _read_hdf5_datasets(file: Any, name: str) -> Features:
    try:
        boxes = file[f"{name}_boxes"][()] if f"{name}_boxes" in file else None
        return Features.of_regions(file[f"{name}_features"][()], boxes)
    except (OSError, KeyError, TypeError) as error:
        raise ValueError(f"is damaged ({error})") from error
