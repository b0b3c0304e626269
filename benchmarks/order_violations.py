"""Time and peak memory of all order violations between COCO's validation images and their captions."""

from argparse import Namespace

import torch
import torch.nn.functional as F

from benchmarks import measure
from topicap.models.order import all_violations
from topicap.runtime.devices import seconds, use_threads

IMAGES, CAPTIONS, WIDTH = 5_000, 25_000, 1_024


def run(options: Namespace) -> None:
    threads, cpu = use_threads(options.threads), torch.device("cpu")
    images, captions = (F.normalize(torch.randn(count, WIDTH)) for count in (IMAGES, CAPTIONS))
    taken = seconds(lambda: all_violations(images, captions), cpu)
    print(f"{IMAGES:,} × {CAPTIONS:,} × {WIDTH:,} order violations on {threads} threads: {taken:.0f} s,")
    print(f"and {measure.peak_bytes(cpu) / 1e9:.2f} GB at the peak for the whole process")
