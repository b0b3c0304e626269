import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from topicap.data.images import open_image
from topicap.data.pictures import file_keys
from topicap.data.trained_on import Picture, among
from topicap.io.digests import content_digest
from topicap.io.errors import InputError


@pytest.mark.parametrize(
    ("name", "image", "options", "colour"),
    [
        ("grey.jpg", Image.new("L", (8, 8), 90), {}, (90, 90, 90)),
        ("cmyk.jpg", Image.new("CMYK", (8, 8), (0, 255, 255, 0)), {}, (255, 0, 0)),
        ("png.jpg", Image.new("RGB", (8, 8), (1, 200, 3)), {"format": "PNG"}, (1, 200, 3)),
        ("clear.png", Image.new("RGBA", (8, 8), (0, 0, 0, 0)), {}, (255, 255, 255)),
        ("palette.gif", Image.new("P", (8, 8), 0), {"transparency": 0}, (255, 255, 255)),
        ("deep.png", Image.fromarray(np.full((8, 8), 0x4000, np.uint16)), {}, (64, 64, 64)),
    ],
)
def test_any_kind_of_picture_opens_as_a_viewer_shows_it(tmp_path, name, image, options, colour):
    image.save(tmp_path / name, **options)
    opened = open_image(tmp_path / name)
    assert opened.mode == "RGB" and opened.getpixel((4, 4)) == pytest.approx(colour, abs=2)


def test_exif_rotation_is_applied(tmp_path):
    image, exif = Image.new("RGB", (4, 2)), Image.Exif()
    image.putpixel((0, 0), (255, 0, 0))
    exif[0x0112] = 6  # the camera was turned clockwise
    image.save(tmp_path / "turned.png", exif=exif)
    opened = open_image(tmp_path / "turned.png")
    assert opened.size == (2, 4) and opened.getpixel((1, 0)) == (255, 0, 0)


@pytest.mark.parametrize("suffix", ["jpg", "tiff", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_applied_once(tmp_path, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[0x0112] = orientation
    Image.fromarray(np.arange(96, dtype=np.uint8).reshape(4, 8, 3)).save(path, exif=exif)
    with Image.open(path) as stored:
        assert np.array_equal(open_image(path), ImageOps.exif_transpose(stored))


def test_a_tag_of_the_wrong_type_does_not_stop_the_turn(tmp_path):
    orientation, resolution_as_text = (0x0112, 3, 1, b"\6"), (0x011A, 2, 3, b"72")
    tags = b"".join(struct.pack("<HHI4s", *tag) for tag in (orientation, resolution_as_text))
    Image.new("RGB", (4, 2)).save(tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4))
    assert open_image(tmp_path / "a.jpg").size == (2, 4)


@pytest.mark.parametrize("name", ["orange.heic", "from-a-phone.jpg"])
def test_heic_opens(tmp_path, name):
    opened = open_image(shutil.copy(Path(__file__).with_name("orange.heic"), tmp_path / name))
    assert opened.size == (64, 48) and opened.getpixel((9, 9)) == pytest.approx((240, 130, 20), abs=6)


def test_a_turned_heic_is_turned_once(tmp_path):
    image, exif = Image.new("RGB", (128, 64), "blue"), Image.Exif()
    image.paste("red", (0, 0, 32, 32))
    exif[0x0112] = 6
    pillow_heif.from_pillow(image).save(tmp_path / "turned.heic", exif=exif.tobytes())
    opened = open_image(tmp_path / "turned.heic")
    assert opened.size == (64, 128) and opened.getpixel((48, 16)) == pytest.approx((255, 0, 0), abs=20)


def test_libheif_is_recent_enough_to_have_the_fix_for_cve_2026_84383():
    assert tuple(map(int, pillow_heif.libheif_version().split("."))) >= (1, 23, 4)


@pytest.mark.parametrize(
    "suffix", ["jpg", "mpo", "jp2", "j2k", "avif", "webp", "png", "bmp", "dib", "gif", "tiff", "ppm", "tga"]
)
def test_every_supported_format_opens_under_its_own_name_and_as_jpg(tmp_path, suffix):
    Image.new("RGB", (16, 16), (240, 130, 20)).save(tmp_path / f"a.{suffix}")
    for path in (tmp_path / f"a.{suffix}", shutil.copy(tmp_path / f"a.{suffix}", tmp_path / "renamed.jpg")):
        assert open_image(path).getpixel((9, 9)) == pytest.approx((240, 130, 20), abs=6)


@pytest.mark.parametrize("format", ["EPS", "PCX", "SGI", "DDS", "ICO"])
def test_a_file_named_jpg_reaches_no_decoder_of_another_format(tmp_path, format):
    Image.new("RGB", (16, 16), "orange").save(tmp_path / "a.jpg", format=format)
    with pytest.raises(InputError, match="not an image in a known format"):
        open_image(tmp_path / "a.jpg")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["jpg", "png", "gif", "tiff", "webp", "tga", "heic"])
def test_damage_never_gives_another_error(tmp_path, suffix):
    path, random = tmp_path / f"a.{suffix}", np.random.default_rng(0)
    if suffix == "heic":
        shutil.copy(Path(__file__).with_name("orange.heic"), path)
    else:
        Image.new("RGB", (16, 16), "orange").save(path)
    whole, refused = np.frombuffer(path.read_bytes(), np.uint8), 0
    for _ in range(30):
        damaged = whole.copy()
        damaged[random.integers(len(whole), size=6)] = random.integers(20, size=6)
        path.write_bytes(damaged[: -random.integers(1, 60)].tobytes())
        try:
            open_image(path)
        except InputError as error:
            refused += str(error).startswith(str(path))
    assert refused


@pytest.mark.parametrize(("keep", "cause"), [(0.5, "truncated"), (0, "not an image")])
def test_a_cut_file_is_named_with_the_cause(tmp_path, keep, cause):
    path = tmp_path / "cut.jpg"
    Image.effect_noise((64, 64), 50).save(path)
    path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)])
    with pytest.raises(InputError, match=rf"cut\.jpg: .*{cause}"):
        open_image(path)


RAMP = np.arange(256, dtype=np.uint16).reshape(16, 16)


def with_depth(samples, bits):
    """Return 8-bit samples as a sensor with this many bits gives them."""
    return samples * 2 ** (bits - 8) + 2 ** (bits - 8) // 2


@pytest.mark.parametrize("suffix", ["png", "tiff", "jp2", "pgm"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_picture_stored_in_16_bits_fills_the_range_whatever_its_depth(tmp_path, bits, suffix):
    picture = Image.fromarray(with_depth(RAMP, bits))
    picture.save(tmp_path / f"a.{suffix}")
    for source in (tmp_path / f"a.{suffix}", picture):
        assert np.array_equal(np.asarray(open_image(source))[..., 0], RAMP)


def colour_png(samples):
    """Return a 16-bit RGB PNG, which Pillow cannot write."""
    height, width, _ = samples.shape
    lines = b"".join(b"\0" + line.astype(">u2").tobytes() for line in samples)
    header = struct.pack(">IIBBBBB", width, height, 16, 2, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(lines), b"IEND"]
    framed = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def colour_tiff(samples, deflate=False):
    """Return a 16-bit RGB TIFF. Pillow decodes a compressed one with libtiff, and any other by itself."""
    height, width, _ = samples.shape
    data = samples.astype("<u2").tobytes()
    data = zlib.compress(data) if deflate else data
    tags = {
        256: width,
        257: height,
        258: 16,
        259: 8 if deflate else 1,
        262: 2,
        273: 110,
        277: 3,
        279: len(data),
    }
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    return b"II*\0\x08\0\0\0\x08\0" + entries + bytes(4) + data


@pytest.mark.parametrize("encode", [colour_png, colour_tiff, lambda samples: colour_tiff(samples, True)])
@pytest.mark.parametrize("bits", [10, 12, 16])
def test_a_colour_picture_stored_in_16_bits_keeps_all_its_shades(tmp_path, bits, encode):
    colours = np.stack([RAMP, RAMP.T, RAMP // 2], axis=2)
    (tmp_path / "a.img").write_bytes(encode(with_depth(colours, bits)))
    assert np.array_equal(open_image(tmp_path / "a.img"), colours)


def test_only_pictures_that_used_to_be_too_dark_get_a_new_key(tmp_path, monkeypatch):
    Image.fromarray(with_depth(RAMP, 12)).save(tmp_path / "x-ray.png")
    Image.fromarray(with_depth(RAMP, 16)).save(tmp_path / "deep.png")
    for name in ("usual.png", "usual.jpg"):
        Image.fromarray(RAMP.astype(np.uint8)).save(tmp_path / name)
    (tmp_path / "cut.png").write_bytes(b"no picture")
    files = ["x-ray.png", "deep.png", "usual.png", "usual.jpg", "cut.png"]
    released = [content_digest(tmp_path / file) for file in files]

    keys = file_keys(tmp_path, files, tmp_path / "cache")
    assert keys[0] != released[0] and keys[1:] == released[1:]
    assert file_keys(tmp_path, files, None) == keys
    # A model that was trained on the X-ray under its old key has still seen it.
    assert among([Picture(key, "", "") for key in keys[:2]], [Picture(released[0], "", "")]) == [True, False]
    monkeypatch.setattr("topicap.data.images.open_undecoded", lambda path: pytest.fail("opened again"))
    assert file_keys(tmp_path, files, tmp_path / "cache") == keys


def test_the_size_limit_of_the_host_program_is_respected(tmp_path, monkeypatch):
    Image.new("RGB", (64, 64)).save(tmp_path / "a.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 500)
    with pytest.raises(InputError, match=r"a\.png: .* limit of 1,000"):
        open_image(tmp_path / "a.png")
