"""Telling a whole file from one that was cut short, without reading all of it."""

import json
import zipfile
from pathlib import Path

_ENDINGS = {".parquet": b"PAR1", ".arrow": b"ARROW1", ".csv": b"\n", ".txt": b"\n", ".jpg": b"\xff\xd9"}


def is_whole(path: Path, size: int | None = None) -> bool:
    """By the size that it was written with or, where that is not known, by how its format ends."""
    try:
        found = path.stat().st_size
        if size is not None:
            return found == size
        with path.open("rb") as file:
            if path.suffix == ".safetensors":
                start = 8 + int.from_bytes(file.read(8), "little")
                tensors = json.loads(file.read(min(start, found) - 8)).values()
                return found == start + max(tensor.get("data_offsets", [0])[-1] for tensor in tensors)
            if path.suffix == ".json":
                return json.load(file) is not None
            if path.suffix == ".pt":
                return zipfile.is_zipfile(file)
            ending = _ENDINGS.get(path.suffix, b"")
            file.seek(-len(ending), 2)
            return found > 2 * len(ending) and file.read() == ending
    except (OSError, ValueError):
        return False
