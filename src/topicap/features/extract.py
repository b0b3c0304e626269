"""Running a backbone over image files, into a store."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from topicap.errors import InputError
from topicap.features.backbones import load_backbone
from topicap.features.images import open_image
from topicap.features.store import Features, FeatureStore, Shard, write_shard
from topicap.files import link_or_copy
from topicap.prefetch import prefetch
from topicap.progress import progress_bar
from topicap.settings.schema import FeatureSettings

log = logging.getLogger(__name__)
SHARD_IMAGES = 1024  # bounds the memory that extraction holds
SHARD_SECONDS = 60  # bounds the work that a killed job loses


class Extractor:
    """A backbone with its preprocessing. It runs in fp32, so features do not depend on the hardware."""

    def __init__(self, backbone: Path, settings: FeatureSettings, device: torch.device) -> None:
        network, own = load_backbone(backbone)
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.preprocessing = own.at(settings.image_size, settings.crop)
        self.settings, self.device = settings, device

    def try_to_read(self, path: Path) -> np.ndarray | InputError:
        """The error is returned, as one bad file should not stop the others."""
        try:
            return self.preprocessing(open_image(path))
        except InputError as error:
            return error

    @torch.inference_mode()
    def __call__(self, images: Sequence[np.ndarray]) -> list[Features]:
        pixels = torch.from_numpy(np.stack(images)).to(self.device, memory_format=torch.channels_last)
        with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
            pooled, maps = self.network(pixels)
        if maps.shape[2] < self.settings.grid:
            raise InputError(
                f"At {self.settings.image_size} pixels the feature map of {self.settings.backbone} has a "
                f"side of {maps.shape[2]}, too small for a grid of {self.settings.grid}. "
                "Lower `grid` or raise `image_size`."
            )
        regions = F.adaptive_avg_pool2d(maps, self.settings.grid).flatten(2).mT  # [B, grid², D]
        pooled, regions = pooled.half(), regions.half()
        if not (pooled.isfinite().all() and regions.isfinite().all()):
            raise InputError(f"{self.settings.backbone} gives features that half precision cannot hold")
        return [Features(*pair) for pair in zip(pooled.cpu().numpy(), regions.cpu().numpy(), strict=True)]

    def origin(self, identity: str) -> dict[str, Any]:
        return {
            "identity": identity,
            "backbone": self.settings.backbone,
            "grid": self.settings.grid,
            "preprocessing": asdict(self.preprocessing),
        }


def adopt_shards(folder: Path, others: Sequence[Path], wanted: set[str], identity: str) -> None:
    """Link the files of other stores that hold wanted images, if the same extractor made them."""
    store = FeatureStore(folder)
    lacking = {key for key in wanted if key not in store}
    for path in (path for other in others for path in sorted(other.glob("*.arrow"))):
        try:
            shard = Shard(path)
        except InputError:
            continue  # another store's damage is no reason to stop: those images are extracted again
        if shard.origin["identity"] == identity and not lacking.isdisjoint(shard.keys):
            link_or_copy(path, folder / path.name)
            lacking.difference_update(shard.keys)


def extract(
    extractor: Extractor, files: Mapping[str, Path], folder: Path, identity: str, *, batch: int, threads: int
) -> list[str]:
    """Add those of `files` (key -> path) that the store lacks. Returns a line for each unreadable one."""
    store = FeatureStore(folder)
    keys = [key for key in files if key not in store]
    log.info(f"Extracting {len(keys):,} images; {len(files) - len(keys):,} are in the store already.")

    images = prefetch(extractor.try_to_read, map(files.__getitem__, keys), threads=threads, ahead=2 * batch)
    unreadable: list[str] = []
    waiting: dict[str, np.ndarray] = {}
    done: dict[str, Features] = {}
    written = monotonic()
    with progress_bar("features", len(files), "image", initial=len(files) - len(keys)) as bar:
        for key, pixels in zip(keys, images, strict=True):
            last = key == keys[-1]
            if isinstance(pixels, InputError):
                unreadable.append(str(pixels))
                log.warning(f"Cannot read {pixels}")
            else:
                waiting[key] = pixels
            if waiting and (last or len(waiting) == batch):
                done.update(zip(waiting, extractor(list(waiting.values())), strict=True))
                bar.update(len(waiting))
                waiting = {}
            if done and (last or len(done) >= SHARD_IMAGES or monotonic() - written > SHARD_SECONDS):
                write_shard(folder, done, extractor.origin(identity))
                done, written = {}, monotonic()
    return unreadable
