"""Opening photographs as people have them."""

from contextlib import nullcontext
from io import BytesIO
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from topicap.data.embedded import is_embedded, read_embedded
from topicap.data.names import UNSUPPORTED
from topicap.io.errors import InputError

MOST_PIXELS = 120_000_000  # a phone's 108 fit. Decoded, this many take 0.5 GB
Image.MAX_IMAGE_PIXELS = None  # ours is the limit, with a message of its own
# A file's content chooses among these decoders, because phones and websites save other formats as .jpg.
# Pillow's other decoders are never tried. One of them would hand the file to Ghostscript.
FORMATS = ("JPEG", "PNG", "HEIF", "AVIF", "WEBP", "GIF", "BMP", "DIB", "TIFF", "JPEG2000", "PPM", "TGA")
_TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
pillow_heif.register_heif_opener()


def open_image(path: Path | Image.Image, min_side: int | None = None) -> Image.Image:
    """Return the picture as a viewer shows it: upright, 8-bit RGB, anything transparent on white.

    With `min_side`, a JPEG is decoded at a fraction of its size that is no smaller, which is much faster.
    """
    try:
        with nullcontext(path) if isinstance(path, Image.Image) else _open(path) as opened:
            if opened.width * opened.height > MOST_PIXELS:
                raise ValueError(
                    f"{opened.width:,} × {opened.height:,} pixels are more than the limit of {MOST_PIXELS:,}"
                )
            if min_side:
                opened.draft(None, (min_side, min_side))
            opened.load()  # first, as a TIFF turns itself when it loads
            turn = _turn(opened)
            return _to_rgb(opened if turn is None else opened.transpose(turn))
    except Image.UnidentifiedImageError as error:
        advice = ". Export it as JPEG or PNG" * str(path).lower().endswith(UNSUPPORTED)
        raise InputError(f"{path}: not an image in a known format{advice}") from error
    except Exception as error:  # a damaged file makes Pillow's decoders raise errors of any type
        cause = getattr(error, "strerror", None) or str(error).strip() or "the file is damaged"
        raise InputError(f"{path}: {cause}") from error


def _open(path: Path) -> Image.Image:
    return Image.open(BytesIO(read_embedded(path)) if is_embedded(path) else path, formats=FORMATS)


def _turn(image: Image.Image) -> Image.Transpose | None:
    """`ImageOps.exif_transpose` also writes the other tags back, and fails on one of an unexpected type."""
    try:
        return _TURNS.get(int(image.getexif().get(ExifTags.Base.Orientation, 1)))
    except Exception:  # a viewer shows a picture whose tags cannot be read as it is stored
        return None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip to white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
