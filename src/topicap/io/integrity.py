"""Detecting a truncated file without reading all of it."""

import json
import zipfile
from pathlib import Path

_ENDINGS = {".parquet": b"PAR1", ".arrow": b"ARROW1", ".csv": b"\n", ".txt": b"\n", ".jpg": b"\xff\xd9"}


def is_whole(path: Path, size: int | None = None) -> bool:
    """Return whether a file exists and is not truncated.

    If `size` is given, the file must have that size. Otherwise it must end as files of its format do.
    """
    try:
        actual_size = path.stat().st_size
        if size is not None:
            return actual_size == size
        with path.open("rb") as file:
            if path.suffix == ".safetensors":
                header_end = 8 + int.from_bytes(file.read(8), "little")
                tensors = json.loads(file.read(min(header_end, actual_size) - 8)).values()
                data_size = max(tensor.get("data_offsets", [0])[-1] for tensor in tensors)
                return actual_size == header_end + data_size
            if path.suffix == ".json":
                return json.load(file) is not None
            if path.suffix == ".pt":
                return zipfile.is_zipfile(file)
            ending = _ENDINGS.get(path.suffix, b"")
            file.seek(-len(ending), 2)
            return actual_size > 2 * len(ending) and file.read() == ending
    except (OSError, ValueError):
        return False
