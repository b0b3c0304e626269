import shutil
import struct
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from topicap.data.images import open_image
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
    image.save(tmp_path / "turned.heic", exif=exif.tobytes())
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
