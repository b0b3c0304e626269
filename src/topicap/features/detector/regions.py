"""The extractor of bottom-up features: a photograph in, its chosen regions and their boxes out."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.numpy import load_file

from topicap.features.backbones import FORMAT
from topicap.features.detector.process import DetectorProcess
from topicap.features.detector.selection import select_regions
from topicap.features.detector.weights import WEIGHTS
from topicap.features.extractor import Extractor
from topicap.features.settings import DETECTORS, FeatureSettings
from topicap.features.store import Features
from topicap.io.errors import InputError, some_of
from topicap.io.files import read_stored_json

log = logging.getLogger(__name__)
Resized = tuple[np.ndarray, np.ndarray]  # RGB pixels, and the factors that take a box back to the original


class RegionExtractor(Extractor[Resized]):
    most_in_a_batch = 1  # padding to a common size would change the features

    def __init__(self, backbone: Path, settings: FeatureSettings, device: torch.device, python: Path) -> None:
        self.settings, known = settings, DETECTORS[settings.network]
        self.short_side = settings.short_side or known.short_side
        self.long_side = self.short_side * known.long_side / known.short_side
        self.detector = DetectorProcess(
            python,
            name=settings.network,
            untrained=read_stored_json(backbone / "backbone.json", FORMAT)["untrained"],
            proposals=settings.proposals,
            threads=torch.get_num_threads(),
            cuda=device.type == "cuda",
        )
        ready = self.detector.ask(load_file(backbone / WEIGHTS))
        if misfits := ready["misfits"].tolist():
            raise InputError(f"{backbone / WEIGHTS} does not fit this detectron2: {some_of(misfits)}")
        if device.type == "cuda" and not ready["on_gpu"]:
            log.warning(f"{python} has a detectron2 that finds no GPU. See compute.detector_env.")

    def prepare(self, image: Image.Image) -> Resized:
        scale = min(self.short_side / min(image.size), self.long_side / max(image.size))
        width, height = (max(1, int(side * scale + 0.5)) for side in image.size)
        pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
        return pixels, np.array([image.width / width, image.height / height] * 2, np.float32)

    def __call__(self, images: Sequence[Resized]) -> list[Features]:
        return [self._regions(*image) for image in images]

    def _regions(self, pixels: np.ndarray, back: np.ndarray) -> Features:
        found, settings = self.detector.ask({"pixels": pixels}), self.settings
        if not len(found["boxes"]):
            raise InputError(f"{settings.backbone} proposes no region at all, so its weights must be wrong.")
        chosen = select_regions(found["boxes"], found["scores"], settings.min_regions, settings.max_regions)
        try:
            return Features.of_regions(found["features"][chosen], found["boxes"][chosen] * back)
        except ValueError as error:
            raise InputError(f"The output of {settings.backbone} {error}.") from error

    def describe(self) -> dict[str, Any]:
        return self.settings.model_dump(include={"min_regions", "max_regions", "proposals", "short_side"})
