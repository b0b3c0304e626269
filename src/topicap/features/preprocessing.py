"""Preparing a picture for a backbone."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image


@dataclass(frozen=True)
class Preprocessing:
    """What a backbone expects of its input."""

    size: int  # the side of the square input
    crop_share: float | None  # the input is this share of the shorter side; None: the whole picture
    resample: int  # Pillow's filter
    mean: list[float]
    std: list[float]
    rounds_down: bool = False  # where the crop falls between pixels: Hugging Face does, torchvision does not

    def at(self, size: int, crop: bool) -> "Preprocessing":
        return replace(self, size=size, crop_share=self.crop_share if crop else None)

    def __call__(self, image: Image.Image) -> np.ndarray:
        """[3, size, size], normalised."""
        size, resample = self.size, Image.Resampling(self.resample)
        if self.crop_share is None:
            image = image.resize((size, size), resample)
        else:
            to_pixel = (lambda exact: int(exact + 1e-6)) if self.rounds_down else round
            side = to_pixel(size / self.crop_share)
            width, height = (side * edge // min(image.size) for edge in image.size)
            left, top = to_pixel((width - size) / 2), to_pixel((height - size) / 2)
            image = image.resize((width, height), resample).crop((left, top, left + size, top + size))
        pixels = np.asarray(image, dtype=np.float32) / 255
        mean, std = np.array([self.mean, self.std], np.float32)
        return ((pixels - mean) / std).transpose(2, 0, 1)
