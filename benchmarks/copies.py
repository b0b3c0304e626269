"""How the time to find copies grows with ten times the images. A tenth of the images are resized copies."""

import tempfile
from argparse import Namespace
from pathlib import Path
from statistics import median
from time import process_time

import numpy as np
from PIL import Image

from topicap.data.pictures import file_signatures, find_copies

IMAGES = 1_000


def _write_pictures(folder: Path, count: int) -> list[str]:
    """Write smooth random pictures. Every tenth one is a smaller copy of the one before it."""
    rng = np.random.default_rng(0)
    for number in range(count):
        if number % 10 != 9:
            picture = Image.fromarray(rng.integers(0, 256, (12, 16, 3), np.uint8)).resize((320, 240))
        else:
            picture = picture.resize((200, 150))
        picture.save(folder / f"{number}.jpg")
    return [f"{number}.jpg" for number in range(count)]


def _measure(folder: Path, files: list[str]) -> tuple[float, float, int]:
    """Return the CPU seconds in all, those of the search alone, and the number of copies found."""
    started = process_time()
    signatures = file_signatures(folder, files)
    read = process_time()
    pairs = find_copies(signatures)
    ended = process_time()
    return ended - started, ended - read, len(pairs)


def run(options: Namespace) -> None:
    counts = IMAGES, 10 * IMAGES
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files = _write_pictures(folder, counts[-1])
        _measure(folder, files[:10])  # imports are not timed
        turns = [[_measure(folder, files[:count]) for count in counts] for _ in range(options.repeats)]
    print(f"{'images':>8}{'copies found':>14}{'median CPU seconds':>20}{'of which the search':>21}")
    totals = []
    for count, measured in zip(counts, zip(*turns, strict=True), strict=True):
        total, search, found = map(median, zip(*measured, strict=True))
        print(f"{count:8,}{found:14,.0f}{total:20.2f}{search:21.3f}")
        totals.append(total)
    print(f"Ten times the images take {totals[1] / totals[0]:.1f} times as long.")
