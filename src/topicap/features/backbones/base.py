"""What all backbones share: their base class, their preprocessing, and saving and loading their weights."""

import pickle
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from topicap.io.errors import InputError, some_of


@dataclass(frozen=True)
class Preprocessing:
    """How an image is resized, cropped and normalised for a backbone."""

    size: int  # the side of the square input, in pixels
    crop_share: float | None  # the centre crop's share of the shorter side; None resizes the whole image
    resample: int  # Pillow's resampling filter
    mean: list[float]
    std: list[float]
    rounds_down: bool = False  # Hugging Face rounds the crop's position down, and torchvision to even.

    def at(self, size: int, crop: bool) -> "Preprocessing":
        """Return a copy with another input size, and without the centre crop unless `crop` is true."""
        return replace(self, size=size, crop_share=self.crop_share if crop else None)

    def __call__(self, image: Image.Image) -> np.ndarray:
        """Return an RGB image's normalised pixels, of shape [3, size, size]."""
        size, resample = self.size, Image.Resampling(self.resample)
        if self.crop_share is None:
            image = image.resize((size, size), resample)
        else:
            short_side = self._round(size / self.crop_share)
            width, height = (short_side * side // min(image.size) for side in image.size)
            left, top = self._round((width - size) / 2), self._round((height - size) / 2)
            image = image.resize((width, height), resample).crop((left, top, left + size, top + size))
        pixels = np.asarray(image, dtype=np.float32) / 255
        mean, std = np.array([self.mean, self.std], np.float32)
        return ((pixels - mean) / std).transpose(2, 0, 1)

    def _round(self, pixels: float) -> int:
        return int(pixels + 1e-6) if self.rounds_down else round(pixels)


class Backbone(nn.Module, ABC):
    """The base class of image networks.

    A user's subclass is built with no arguments. It may replace `preprocessing`, whose default is ImageNet's.
    """

    preprocessing = Preprocessing(
        224, 0.875, int(Image.Resampling.BILINEAR), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    )

    max_batch_size: int | None = None

    @abstractmethod
    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Return pooled vectors [B, P] and feature maps [B, D, H, W] for pixels [B, 3, size, size]."""

    def use_int8(self) -> bool:
        """Switch to 8-bit matmuls on the CPU if this network has them, and return whether it did."""
        return False


def own_tensors(module: nn.Module) -> dict[str, Tensor]:
    """Return a copy of the module's state dict on the CPU, ready to be saved with safetensors.

    safetensors refuses tensors that share memory or are not contiguous.
    """
    return {name: value.to("cpu", copy=True).contiguous() for name, value in module.state_dict().items()}


def load_local_weights(network: nn.Module, name: str, path: Path, unused: tuple[str, ...] = ()) -> None:
    """Load a safetensors or torch state dict into `network`, without running any code from the file.

    Tensors whose names start with a prefix in `unused` may be missing or unexpected.
    """
    try:
        if path.suffix == ".safetensors":
            state = load_file(path)
        else:
            state = torch.load(path, "cpu", weights_only=True)
        missing, unexpected = network.load_state_dict(state, strict=False)
    except (OSError, RuntimeError, TypeError, EOFError, pickle.UnpicklingError, SafetensorError) as error:
        raise InputError(f"{path} does not hold the weights of {name}: {str(error)[:300]}") from error
    mismatched = [key for key in missing + unexpected if not key.startswith(unused)]
    if mismatched:
        raise InputError(f"{path} does not hold the weights of {name}: {some_of(mismatched)} do not fit")
