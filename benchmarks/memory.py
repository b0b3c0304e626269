"""The peak memory of an import and of an extraction, at one size and at ten times that."""

import base64
import multiprocessing
import tempfile
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch

from benchmarks import corpus, measure
from topicap.data.stored import Identity
from topicap.features.backbones import fetch_backbone
from topicap.features.extractor import GridExtractor, extract
from topicap.features.importers import import_features
from topicap.features.settings import FeatureSettings
from topicap.runtime.devices import tune_for_steps, use_threads

CPU = torch.device("cpu")


def importing(folder: Path, count: int, threads: int) -> int:
    arrays = (np.ones((corpus.REGIONS, width), np.float32) for width in (4, corpus.REGION_WIDTH))
    cells = "\t".join(base64.b64encode(array.tobytes()).decode() for array in arrays)
    with (folder / "features.tsv").open("w") as file:
        file.writelines(f"{number}\t640\t480\t{corpus.REGIONS}\t{cells}\n" for number in range(count))
    images = [Identity(number, f"{number}.jpg", None) for number in range(count)]
    import_features(folder / "features.tsv", images, "auto", folder / "store", "")
    return measure.peak_bytes(CPU)


def extracting(folder: Path, count: int, threads: int) -> int:
    """Extract features with a small backbone, so that any features kept in memory would stand out."""
    tune_for_steps()
    settings = FeatureSettings(backbone="torchvision:resnet18", image_size=128, grid=4)
    fetch_backbone(settings.backbone, "untrained", folder)
    files = corpus.photographs(folder, count)
    extract(
        GridExtractor(folder, settings, CPU),
        files,
        folder / "store",
        "",
        batch=64,
        threads=use_threads(threads),
    )
    return measure.peak_bytes(CPU)


def run(options: Namespace) -> None:
    for job in (importing, extracting):
        for count in (1_000, 10_000):
            with (
                tempfile.TemporaryDirectory() as folder,
                ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
            ):
                peak = process.submit(job, Path(folder), count, options.threads).result()
            print(f"{job.__name__} {count:,} images: {peak / 1e9:.2f} GB at the peak", flush=True)
