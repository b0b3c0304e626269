"""Opening an image file as upright 8-bit RGB, whatever its format, orientation and bit depth.

Nothing here changes Pillow's global state, such as its size limit or its registered formats.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageFile

from topicap.data.embedded import is_embedded, read_embedded
from topicap.data.names import UNSUPPORTED
from topicap.io.digests import digest
from topicap.io.errors import InputError
from topicap.io.files import read_json_or_empty, write_text
from topicap.io.progress import progress_bar

# This admits a phone's 108 megapixels, and takes 0.5 GB when decoded. Pillow's own limit also applies. By
# default, it warns above 89 megapixels and raises an error above 179.
MAX_PIXELS = 120_000_000
# The file's content selects one of these decoders, or HEIF's, because phones and websites save other formats
# as .jpg. Pillow's other decoders are never tried. One of them would pass the file to Ghostscript.
FORMATS = ("JPEG", "PNG", "AVIF", "WEBP", "GIF", "BMP", "DIB", "TIFF", "JPEG2000", "PPM", "TGA")
BIT_DEPTHS = (8, 10, 12, 14, 16)  # the depths that sensors and scanners store in 16-bit samples
_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_RAW_MODE_OF_16_BIT_COLOUR = re.compile(r"RGB[AX]?;16[BLN]")


def open_image(path: Path | Image.Image, min_side: int | None = None) -> Image.Image:
    """Return the picture as a viewer shows it: upright, in 8-bit RGB, with transparent parts on white.

    With `min_side`, a large JPEG is decoded at a reduced size, which is much faster. Both of its sides stay
    at least `min_side` pixels long.
    """
    with _as_input_error(path):
        if isinstance(path, Image.Image):
            image, _ = _decode(path, None, min_side)
            return _to_rgb(image)
        with open_undecoded(path) as opened:
            image, _ = _decode(opened, path, min_side)
            return _to_rgb(image)


def open_undecoded(path: Path) -> ImageFile.ImageFile:
    """Open an image like `Image.open`, reading only its header. HEIF works without registering a plugin."""
    source = BytesIO(read_embedded(path)) if is_embedded(path) else path
    if pillow_heif.get_file_mimetype(source).startswith("image/hei"):
        try:
            return pillow_heif.HeifImageFile(source)
        except SyntaxError:  # Pillow's way to say "not this format"; an AVIF file can start like HEIF
            pass
    return Image.open(source, formats=FORMATS)


@contextmanager
def _as_input_error(path: Path | Image.Image) -> Iterator[None]:
    """Convert any error from decoding into an `InputError` that names the file."""
    try:
        yield
    except Image.UnidentifiedImageError as error:
        message = f"{path}: not an image in a known format"
        if str(path).lower().endswith(UNSUPPORTED):
            message += ". Export it as JPEG or PNG"
        raise InputError(message) from error
    except Image.DecompressionBombError as error:
        limit = min(MAX_PIXELS, 2 * (Image.MAX_IMAGE_PIXELS or MAX_PIXELS))
        raise InputError(f"{path}: it has more pixels than the limit of {limit:,}") from error
    except Exception as error:  # on a damaged file, Pillow's decoders raise errors of any type
        cause = getattr(error, "strerror", None) or str(error).strip() or "the file is damaged"
        raise InputError(f"{path}: {cause}") from error


def _decode(image: Image.Image, path: Path | None, min_side: int | None) -> tuple[Image.Image, int | None]:
    """Return the upright image with 8-bit samples and, if it had 16-bit samples, how many bits they used."""
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(
            f"{image.width:,} × {image.height:,} pixels are more than the limit of {MAX_PIXELS:,}"
        )
    if min_side:
        image.draft(None, (min_side, min_side))
    is_16_bit_colour = _is_16_bit_colour(image)  # only known before the image is loaded
    image.load()  # before reading the orientation, because a TIFF rotates itself when it loads
    transpose = _orientation(image)

    bits = None
    if image.mode.startswith("I"):  # 16-bit greyscale, which Pillow's `convert` would clip to white
        samples, bits = _scale_to_8_bits(np.asarray(image).clip(0, 65535))
        image = Image.fromarray(samples)
    elif is_16_bit_colour and path:
        image, bits = _rescale_colour(image, path)
    if transpose is not None:
        image = image.transpose(transpose)
    return image, bits


def _orientation(image: Image.Image) -> Image.Transpose | None:
    """Return the transposition that makes the image upright according to its EXIF tag, if it needs one.

    `ImageOps.exif_transpose` is avoided because it rewrites all tags, and fails if one has the wrong type.
    """
    try:
        return _TRANSPOSE_BY_ORIENTATION.get(int(image.getexif().get(ExifTags.Base.Orientation, 1)))
    except Exception:  # viewers also ignore tags that cannot be read
        return None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


# Pictures with 16-bit samples


def _scale_to_8_bits(samples: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the samples scaled to 8 bits, and the smallest of `BIT_DEPTHS` that holds the brightest one.

    A 12-bit X-ray is usually saved as a 16-bit file with values up to 4095, and the file does not say so.
    """
    brightest = int(samples.max())
    bits = next(bits for bits in BIT_DEPTHS if brightest < 2**bits)
    return (samples >> (bits - 8)).astype(np.uint8), bits


def _is_16_bit_colour(image: Image.Image) -> bool:
    tiles = getattr(image, "tile", None)
    return bool(tiles) and all(_RAW_MODE_OF_16_BIT_COLOUR.fullmatch(_raw_mode(tile)) for tile in tiles or ())


def _raw_mode(tile: ImageFile._Tile) -> str:
    """Return Pillow's name for the layout of a tile's bytes, which is its decoder's first argument."""
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _rescale_colour(image: Image.Image, path: Path) -> tuple[Image.Image, int]:
    """Return a 16-bit colour image scaled by the number of bits that it uses, and that number.

    Pillow has no 16-bit colour mode, and keeps only the high byte of each sample. The low bytes are obtained
    by decoding the file again with the opposite byte order.
    """
    pixels = np.array(image)
    high_bytes = pixels[..., :3].astype(np.uint16) << 8
    if high_bytes.max() >= 2 ** BIT_DEPTHS[-2]:
        return image, 16
    with open_undecoded(path) as again:
        again.tile = [_with_opposite_byte_order(tile) for tile in again.tile]
        low_bytes = np.asarray(again)[..., :3]
    pixels[..., :3], bits = _scale_to_8_bits(high_bytes | low_bytes)
    return Image.fromarray(pixels), bits


def _with_opposite_byte_order(tile: ImageFile._Tile) -> ImageFile._Tile:
    mode = _raw_mode(tile)
    opposite = mode[:-1] + ("L" if mode.endswith("B") else "B")  # N, for native, is L on supported machines
    return tile._replace(args=(opposite, *tile.args[1:]) if isinstance(tile.args, tuple) else opposite)


def keys_with_bit_depth(
    root: Path, files: Sequence[str], digests: Sequence[str], memory: Path | None
) -> list[str]:
    """Return each file's key in the caches of features and signatures, given the hash of its bytes.

    The key is that hash, with a suffix such as `-12bit` for a 16-bit file that uses fewer bits. topicap 0.1
    decoded those as almost black, so what it cached under the bare hash must not be reused. With `memory`, a
    folder, each file is examined only once.
    """
    cache_file = memory / f"bit-depths-{digest(str(root.resolve()))}.json" if memory else None
    suffixes = read_json_or_empty(cache_file) if cache_file else {}
    new = {
        key: file
        for key, file in zip(digests, files, strict=True)
        if key not in suffixes and not file.lower().endswith((".jpg", ".jpeg"))  # a JPEG has 8 bits
    }
    with progress_bar("checking bit depths", len(new), "image", quiet_for=5) as bar:
        for key, file in new.items():
            bits = _bits_used(root / file)
            suffixes[key] = f"-{bits}bit" if bits and bits < 16 else ""
            bar.update()
    if new and cache_file:
        write_text(cache_file, json.dumps(suffixes))
    return [key + suffixes.get(key, "") for key in digests]


def digest_in_key(key: str) -> str:
    """Return the hash of a file's bytes, given its key from `keys_with_bit_depth`."""
    return key.partition("-")[0]


def _bits_used(path: Path) -> int | None:
    """Return how many bits a file's 16-bit samples use, or None for any other file, which is not decoded."""
    try:
        with _as_input_error(path), open_undecoded(path) as image:
            if image.mode.startswith("I") or _is_16_bit_colour(image):
                return _decode(image, path, None)[1]
    except InputError:
        pass  # `topicap inspect` and feature extraction report unreadable files
    return None
