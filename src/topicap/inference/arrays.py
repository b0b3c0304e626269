"""Converting the NumPy arrays and tensors that users pass to a loaded model into images or features."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import torch
from PIL import Image

from topicap.features.store import Features
from topicap.io.errors import InputError

CHANNELS = (1, 3, 4)  # grey, RGB and RGBA
ROUNDING = 0.01  # how far outside [0, 1] resizing may push a floating-point pixel


def to_numpy(values: Any) -> np.ndarray:
    """Return an array or a tensor on any device as a NumPy array."""
    if not isinstance(values, torch.Tensor):
        return np.asarray(values)
    values = values.detach().cpu()
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy()


def image_from_array(values: np.ndarray | torch.Tensor) -> Image.Image:
    """Return the picture in an array of uint8 from 0 to 255, or of floats from 0 to 1.

    The shape is [height, width], [height, width, channels] or [channels, height, width]. If both of the last
    two fit, a tensor has its channels first, and a NumPy array has them last.
    """
    pixels = to_numpy(values)
    if pixels.ndim == 2:
        pixels = pixels[:, :, None]
    elif pixels.ndim == 3 and pixels.shape[0] in CHANNELS:
        could_be_channels_last = isinstance(values, np.ndarray) and pixels.shape[2] in CHANNELS
        if not could_be_channels_last:
            pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim != 3 or pixels.shape[2] not in CHANNELS or pixels.size == 0:
        raise InputError(
            f"An array of shape {list(values.shape)} is not an image. Give [height, width, channels] or "
            "[channels, height, width], with 1, 3 or 4 channels."
        )
    if pixels.dtype.kind == "f" and pixels.min() >= -ROUNDING and pixels.max() <= 1 + ROUNDING:
        pixels = (pixels.astype(np.float32).clip(0, 1) * 255).round().astype(np.uint8)
    if pixels.dtype != np.uint8:
        found = str(pixels.dtype)
        if pixels.dtype.kind in "fiu":
            found += f" from {pixels.min():g} to {pixels.max():g}"
        raise InputError(
            f"An image must hold uint8 from 0 to 255, or floats from 0 to 1, but this array holds {found}. "
            "Do not normalise the pixels: the model does that itself."
        )
    return Image.fromarray(np.ascontiguousarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels))


def features_from_array(given: Any, width: int) -> Features:
    """Return one image's features, for a model that was trained on imported features of this width.

    `given` is an array [regions, width], or a mapping with such an array as `features` and with `boxes`.
    """
    if isinstance(given, str | PathLike | Image.Image):
        raise InputError(needs_features(width))
    boxes = None
    if isinstance(given, Mapping):
        if "features" not in given:
            raise InputError(
                "A dictionary must have the key `features`, and may have `boxes`. This one has "
                f"{', '.join(map(str, given)) or 'no keys'}."
            )
        given, boxes = given["features"], given.get("boxes")

    regions = to_numpy(given)
    shape = list(regions.shape)
    if regions.ndim == 3 and shape[2] == width:
        raise InputError(
            f"An array of shape {shape} could be a batch or one feature map. Pass `list(array)` for a "
            f"batch, or `array.reshape(-1, {width})` for one image."
        )
    if regions.ndim != 2:
        raise InputError(f"This array has shape {shape}. {needs_features(width)}")
    if shape[1] != width:
        raise InputError(
            f"These features have shape {shape}, but the model was trained on features of width {width}. "
            f"Give an array of shape [regions, {width}], from the same extractor as the imported features."
        )
    if boxes is not None:
        boxes = to_numpy(boxes)
        if boxes.shape != (len(regions), 4) or boxes.dtype.kind not in "fiu" or not np.isfinite(boxes).all():
            raise InputError(
                f"`boxes` must hold finite numbers in the shape [{len(regions)}, 4], which are each region's "
                f"left, top, right and bottom. It holds {boxes.dtype} in the shape {list(boxes.shape)}."
            )
    try:
        return Features.of_regions(regions, boxes)
    except ValueError as error:
        raise InputError(f"The array of features {error}.") from None


def needs_features(width: int) -> str:
    """Return the error message for a photograph that is given to a model for imported features."""
    return (
        "This model was trained on imported features, so it has no backbone and cannot read a photograph. "
        f"In Python, give it the image's features as an array of shape [regions, {width}], from the same "
        "extractor as the imported ones."
    )
