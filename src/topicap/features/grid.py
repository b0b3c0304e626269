"""The extractor of grid features: a backbone's feature map, pooled to a few cells a side."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from topicap.features.backbones import Backbone, load_backbone
from topicap.features.extractor import Extractor
from topicap.features.settings import PRETRAINED, FeatureSettings
from topicap.features.store import Features
from topicap.io.errors import InputError
from topicap.runtime.devices import computing_in
from topicap.runtime.products import use_fastest_products
from topicap.runtime.user_code import REGISTERED, Code


class GridExtractor(Extractor[np.ndarray]):
    def __init__(
        self,
        backbone: Path | Backbone,
        settings: FeatureSettings,
        device: torch.device,
        code: Code = REGISTERED,
        precision: torch.dtype = torch.float32,
    ) -> None:
        network = load_backbone(backbone, code) if isinstance(backbone, Path) else backbone
        use_fastest_products(network)
        self.most_in_a_batch, self.base = network.most_in_a_batch, {}
        if settings.source == PRETRAINED:  # its decoder knows one size of picture, and one grid
            own = {"image_size": network.preprocessing.size, "grid": network.grid}
            settings, self.base = settings.model_copy(update=own), {"base": network.base}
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
            raise InputError(f"{self.settings.backbone} gives features that half precision cannot hold")
        return [Features(*pair) for pair in zip(pooled.cpu().numpy(), regions.cpu().numpy(), strict=True)]

    def describe(self) -> dict[str, Any]:
        precision = {"precision": "bf16"} if self.precision == torch.bfloat16 else {}
        return {
            "grid": self.settings.grid,
            "preprocessing": asdict(self.preprocessing),
            **precision,
            **self.base,
        }
