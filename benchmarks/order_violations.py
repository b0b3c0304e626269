"""Time and peak memory of all order violations between COCO's validation images and their captions."""

import resource
import sys
from time import perf_counter

import torch
import torch.nn.functional as F

from topicap.models.order import all_violations

IMAGES, CAPTIONS, WIDTH = 5_000, 25_000, 1_024


def main() -> None:
    images, captions = (F.normalize(torch.randn(count, WIDTH)) for count in (IMAGES, CAPTIONS))
    started = perf_counter()
    violations = all_violations(images, captions)
    seconds = perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{len(violations):,} × {violations.shape[1]:,} × {WIDTH:,} on {torch.get_num_threads()} threads")
    print(f"{seconds:.0f} s, and {peak / 1e9:.2f} GB at the peak for the whole process")


if __name__ == "__main__":
    main()
