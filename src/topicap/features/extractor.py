"""Turning image files into features: the extractor interface, the grid extractor and the extraction loop."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from topicap.data.images import open_image
from topicap.features.backbones import Backbone, load_backbone
from topicap.features.settings import PRETRAINED, FeatureSettings
from topicap.features.store import Features, FeatureStore, StoreWriter
from topicap.io.errors import InputError
from topicap.io.progress import progress_bar
from topicap.runtime.devices import computing_in
from topicap.runtime.int8 import int8_is_faster
from topicap.runtime.matmul import use_fastest_matmul
from topicap.runtime.prefetch import prefetch
from topicap.runtime.user_code import REGISTERED, Code

log = logging.getLogger(__name__)
Prepared = TypeVar("Prepared")


class Extractor(Generic[Prepared]):
    """Computes features in two steps: `prepare` preprocesses one image, and calling runs a batch of them."""

    settings: FeatureSettings
    max_batch_size: int | None = None

    def prepare(self, image: Image.Image) -> Prepared:
        """Return the network's input for an RGB image. Several threads may call this at once."""
        raise NotImplementedError

    def __call__(self, images: Sequence[Prepared]) -> list[Features]:
        """Return the features of each prepared image."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """Return the settings, apart from the backbone, that are needed to compute these features again."""
        raise NotImplementedError

    def try_to_read(self, source: Path | Image.Image) -> Prepared | InputError:
        """Return the prepared image, or the error if it is unreadable, so that one bad file stops nothing."""
        try:
            return self.prepare(open_image(source))
        except InputError as error:
            return error

    def origin(self, identity: str) -> dict[str, Any]:
        """Return the metadata that a store keeps on how its features were made.

        `identity` is a digest of the backbone's weights and these settings.
        """
        return {"identity": identity, "backbone": self.settings.backbone, **self.describe()}


class GridExtractor(Extractor[np.ndarray]):
    """Runs a backbone, and average-pools its feature map to `grid` × `grid` regions."""

    def __init__(
        self,
        backbone: Path | Backbone,
        settings: FeatureSettings,
        device: torch.device,
        code: Code = REGISTERED,
        precision: torch.dtype = torch.float32,
        int8: bool = False,
    ) -> None:
        """`int8` allows 8-bit matmuls, which are used if the backbone has them and they are faster here."""
        network = load_backbone(backbone, code) if isinstance(backbone, Path) else backbone
        use_fastest_matmul(network)
        self.uses_int8 = int8 and int8_is_faster(device) and network.use_int8()
        self.max_batch_size = network.max_batch_size
        self.base = {}
        if settings.source == PRETRAINED:  # A vision-language model has a fixed image size and grid.
            fixed = {"image_size": network.preprocessing.size, "grid": network.grid}
            settings = settings.model_copy(update=fixed)
            self.base = {"base": network.base}
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.preprocessing = network.preprocessing.at(settings.image_size, settings.crop)
        self.settings, self.device, self.precision = settings, device, precision

    def prepare(self, image: Image.Image) -> np.ndarray:
        return self.preprocessing(image)

    @torch.inference_mode()
    def __call__(self, images: Sequence[np.ndarray]) -> list[Features]:
        pixels = torch.from_numpy(np.stack(images)).to(self.device, memory_format=torch.channels_last)
        with (
            torch.backends.cudnn.flags(torch.backends.cudnn.enabled, benchmark=True, allow_tf32=False),
            computing_in(self.precision, self.device),
        ):
            pooled, maps = self.network(pixels)
        if maps.shape[2] < self.settings.grid:
            raise InputError(
                f"At {self.settings.image_size} pixels the feature map of {self.settings.backbone} has a "
                f"side of {maps.shape[2]}, too small for a grid of {self.settings.grid}. "
                "Lower `grid` or raise `image_size`."
            )
        regions = F.adaptive_avg_pool2d(maps.float(), self.settings.grid).flatten(2).mT  # [B, grid², D]
        pooled, regions = pooled.half(), regions.half()
        if not (pooled.isfinite().all() and regions.isfinite().all()):
            raise InputError(
                f"{self.settings.backbone} gives features that half precision cannot hold: they are NaN or "
                "above 65,504. Check its weights."
            )
        return [Features(*pair) for pair in zip(pooled.cpu().numpy(), regions.cpu().numpy(), strict=True)]

    def describe(self) -> dict[str, Any]:
        description: dict[str, Any] = {
            "grid": self.settings.grid,
            "preprocessing": asdict(self.preprocessing),
        }
        if self.precision == torch.bfloat16:
            description["precision"] = "bf16"
        if self.uses_int8:
            description["int8"] = True
        return description | self.base


def extract(
    extractor: Extractor, files: Mapping[str, Path], folder: Path, identity: str, *, batch: int, threads: int
) -> list[str]:
    """Add the features of `files` to the store in `folder`, and return a message for each unreadable image.

    `files` maps each image's key to its path. Images that are in the store already are skipped.
    """
    store = FeatureStore(folder)
    batch = min(batch, extractor.max_batch_size or batch)
    keys = [key for key in files if key not in store]
    stored = len(files) - len(keys)
    log.info(f"Extracting {len(keys):,} images; {stored:,} are in the store already.")

    images = prefetch(extractor.try_to_read, (files[key] for key in keys), threads=threads, ahead=2 * batch)
    unreadable: list[str] = []
    pending: dict[str, Any] = {}  # the next batch, by key
    with (
        StoreWriter(folder, extractor.origin(identity)) as writer,
        progress_bar("features", len(files), "image", initial=stored) as bar,
    ):
        for key, image in zip(keys, images, strict=True):
            if isinstance(image, InputError):
                unreadable.append(str(image))
                log.warning(f"Cannot read {image}")
            else:
                pending[key] = image
            if pending and (key == keys[-1] or len(pending) == batch):
                for pending_key, features in zip(pending, extractor(list(pending.values())), strict=True):
                    writer.add(pending_key, features)
                bar.update(len(pending))
                pending = {}
    return unreadable
