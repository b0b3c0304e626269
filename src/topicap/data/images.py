"""Opening photographs as people have them."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from topicap.io.errors import InputError

MOST_PIXELS = 120_000_000  # a phone's 108 fit. Decoded, this many take 0.5 GB
Image.MAX_IMAGE_PIXELS = None  # ours is the limit, with a message of its own


def open_image(path: Path | Image.Image) -> Image.Image:
    """The picture as a viewer shows it: upright, 8-bit RGB, anything transparent on white."""
    try:
        with nullcontext(path) if isinstance(path, Image.Image) else Image.open(path) as opened:
            if opened.width * opened.height > MOST_PIXELS:
                raise ValueError(
                    f"{opened.width:,} × {opened.height:,} pixels are more than the limit of {MOST_PIXELS:,}"
                )
            return _to_rgb(ImageOps.exif_transpose(opened))
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{path}: not an image in a known format") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip to white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
