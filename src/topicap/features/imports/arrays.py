"""Region features kept as arrays: in .npz and .npy files, in LMDB, or in HDF5. Nothing is unpickled."""

import io
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile

import h5py
import lmdb
import numpy as np

from topicap.features.imports.record import Record
from topicap.features.store import Features
from topicap.io.errors import InputError

FEATURE_KEYS = ("feat", "att_feat", "z", "x")
BOX_KEYS = ("bbox", "boxes")


def numpy_records(path: Path) -> Iterator[Record]:
    yield Record(path.stem, str(path), partial(_read_numpy, path))


def _read_numpy(source: Path | IO[bytes]) -> Features:
    try:
        stored = np.load(source, allow_pickle=False)
        if isinstance(stored, np.ndarray):
            return Features.of_regions(stored)
        with stored:
            found = [
                next((stored[key] for key in keys if key in stored), None)
                for keys in (FEATURE_KEYS, BOX_KEYS)
            ]
            keys = stored.files
    except (OSError, EOFError, BadZipFile, zlib.error) as error:
        raise ValueError(f"is damaged ({error})") from error
    except ValueError as error:
        raise ValueError("is not a NumPy array of numbers" if "pickle" in str(error) else error) from error
    if found[0] is None:
        raise ValueError(f"has the keys {', '.join(keys)}, and none of {', '.join(FEATURE_KEYS)}")
    return Features.of_regions(found[0], found[1])


def lmdb_records(path: Path) -> Iterator[Record]:
    try:
        with lmdb.open(str(path), subdir=False, readonly=True, lock=False) as database:
            # Reading past the end of a cut file would kill the process.
            if (database.info()["last_pgno"] + 1) * database.stat()["psize"] > path.stat().st_size:
                raise InputError(f"{path} ends too soon, as after an interrupted download.")
            with database.begin() as reading:
                for key in reading.cursor().iternext(values=False):
                    if not (name := key.decode(errors="replace")).startswith("__"):
                        yield Record(name, str(path), partial(_read_value, reading, key))
    except lmdb.Error as error:
        raise InputError(f"{path} cannot be read as LMDB: {error}") from error


def _read_value(reading: Any, key: bytes) -> Features:
    return _read_numpy(io.BytesIO(reading.get(key)))


def hdf5_records(path: Path) -> Iterator[Record]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            for key in file:
                if key.endswith("_features"):
                    name = key.removesuffix("_features")
                    yield Record(name, str(path), partial(_read_datasets, file, name))
    except (OSError, RuntimeError) as error:
        raise InputError(f"{path} cannot be read as HDF5: {error}") from error


def _read_datasets(file: Any, name: str) -> Features:
    try:
        boxes = file.get(f"{name}_boxes")
        return Features.of_regions(file[f"{name}_features"][()], None if boxes is None else boxes[()])
    except (OSError, KeyError, TypeError) as error:
        raise ValueError(f"is damaged ({error})") from error
