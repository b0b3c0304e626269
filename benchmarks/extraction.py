"""Extraction from JPEG files of COCO's size into a store, against the bare backbone on ready pixels."""

import tempfile
from argparse import Namespace
from pathlib import Path
from statistics import median

import torch

from benchmarks import corpus
from topicap.features.backbones import fetch_backbone
from topicap.features.extractor import GridExtractor, extract
from topicap.features.settings import FeatureSettings
from topicap.runtime.devices import (
    choose_device,
    computing_in,
    inference_precision,
    seconds,
    tune_for_steps,
    use_threads,
)

BATCH, BATCHES, ROUNDS = 64, 2, 3
BACKBONES = {
    "untrained": FeatureSettings(backbone="torchvision:resnet50"),
    "pretrained": FeatureSettings(
        backbone="huggingface:facebook/dinov2-small", image_size=168, crop=False, grid=6
    ),
}


def run(options: Namespace) -> None:
    tune_for_steps()
    device = choose_device(options.device)
    precision = inference_precision(options.precision, device)
    for weights, settings in BACKBONES.items():
        with tempfile.TemporaryDirectory() as scratch:
            fetch_backbone(settings.backbone, weights, Path(scratch))
            _compare(
                GridExtractor(Path(scratch), settings, device, precision=precision),
                Path(scratch),
                use_threads(options.threads),
            )


def _compare(extractor: GridExtractor, folder: Path, threads: int) -> None:
    files, device, side = (
        corpus.photographs(folder, BATCH * BATCHES),
        extractor.device,
        extractor.settings.image_size,
    )
    pixels = torch.randn(BATCH, 3, side, side).to(device, memory_format=torch.channels_last)

    @torch.inference_mode()
    def bare() -> None:
        with computing_in(extractor.precision, device):
            extractor.network(pixels)

    def whole() -> None:
        extract(extractor, files, Path(tempfile.mkdtemp(dir=folder)), "", batch=BATCH, threads=threads)

    bare()
    rates = [(BATCH / seconds(bare, device), len(files) / seconds(whole, device)) for _ in range(ROUNDS)]
    shares = [ours / alone for alone, ours in rates]
    print(
        f"{extractor.settings.backbone}: {median(ours for _, ours in rates):.1f} images a second, "
        f"{median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%}) of the bare backbone's rate"
    )
