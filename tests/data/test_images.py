import numpy as np
import pytest
from PIL import Image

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


@pytest.mark.parametrize(("keep", "cause"), [(0.5, "truncated"), (0, "not an image")])
def test_a_cut_file_is_named_with_the_cause(tmp_path, keep, cause):
    path = tmp_path / "cut.jpg"
    Image.effect_noise((64, 64), 50).save(path)
    path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)])
    with pytest.raises(InputError, match=rf"cut\.jpg: .*{cause}"):
        open_image(path)
