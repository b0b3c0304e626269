"""Anderson's and LXMERT's TSV files: a line an image, ending in a count, the boxes and the features."""

import base64
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from topicap.features.imports.record import Record
from topicap.features.store import Features

COLUMNS = (6, 10)  # Anderson's, LXMERT's
WIDTH = 2048
HEADERS = ("image_id", "img_id")


def records(path: Path) -> Iterator[Record]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            name = line[:200].partition(b"\t")[0].decode("utf-8-sig", "replace").strip()
            if name and name not in HEADERS:
                yield Record(name, f"{path}, line {number}", partial(_read, line))


def _read(line: bytes) -> Features:
    cells = line.strip().split(b"\t")
    if len(cells) not in COLUMNS:
        raise ValueError(f"has {len(cells)} columns, where Anderson's form has 6 and LXMERT's 10")
    if not cells[-3].isdigit():
        raise ValueError(f"has {cells[-3][:20].decode(errors='replace')!r} as its number of boxes")
    count = int(cells[-3])
    return Features.of_regions(_matrix(cells[-1], count, WIDTH), _matrix(cells[-2], count, 4))


def _matrix(cell: bytes, rows: int, columns: int) -> np.ndarray:
    cell = cell.removeprefix(b"b'").removesuffix(b"'")  # as Python 3 writes bytes
    try:
        raw = base64.b64decode(cell[: len(cell) // 4 * 4], validate=True)
    except ValueError:
        raise ValueError("holds something else than base64") from None
    if len(raw) != 4 * rows * columns:
        raise ValueError(f"has {len(raw) // 4:,} floats where {rows} boxes need {rows * columns:,}")
    return np.frombuffer(raw, "<f4").reshape(rows, columns)
