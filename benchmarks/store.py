"""Shuffled batches from a feature store of COCO's size. It takes 18 GB in the temporary folder."""

import tempfile
from argparse import Namespace
from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks import corpus, measure
from topicap.features.store import FeatureStore, StoreWriter
from topicap.models.decoder import Images

BATCH = 10


def run(options: Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, features = Path(scratch), corpus.features(corpus.PICTURES)
        with StoreWriter(folder, {}) as writer:
            for number in range(options.images):
                writer.add(str(number), features[number % len(features)])
        size, store = sum(path.stat().st_size for path in folder.iterdir()), FeatureStore(folder)
        for epoch in (1, 2):
            keys, started = (
                np.random.default_rng(epoch).permutation(options.images).astype(str),
                perf_counter(),
            )
            for at in range(0, len(keys), BATCH):
                Images.stack(store.take(keys[at : at + BATCH]))
            print(
                f"epoch {epoch} of {len(keys):,} images ({size / 1e9:.1f} GB): "
                f"{len(keys) / (perf_counter() - started):,.0f} images a second, "
                f"{measure.private_bytes() / 1e9:.2f} GB of private memory"
            )
