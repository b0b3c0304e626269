import numpy as np
import pytest
from PIL import Image

from topicap.features.backbones.base import Preprocessing
from topicap.features.boxes import region_boxes
from topicap.report.attention import WordAttention, brightness


@pytest.mark.parametrize("crop_share", [None, 0.8])
def test_a_grids_boxes_lie_over_what_its_cells_saw(crop_share):
    """Paint each box in a colour of its own, and find that colour in that cell of the backbone's input."""
    size, pixels = (320, 200), np.zeros((200, 320, 3), np.uint8)
    boxes = region_boxes({"grid": 2, "preprocessing": {"crop_share": crop_share}}, None, size)
    for number, (left, top, right, bottom) in enumerate((boxes * np.tile(size, 2)).round().astype(int), 1):
        pixels[top:bottom, left:right] = number
    seen = 255 * Preprocessing(40, crop_share, 0, [0] * 3, [1] * 3)(Image.fromarray(pixels))[0]
    np.testing.assert_array_equal(seen.round(), np.kron([[1, 2], [3, 4]], np.ones((20, 20))))


def test_brightness_adds_up_the_boxes_over_each_place():
    found = WordAttention(np.array([[0, 0, 0.5, 1], [0, 0, 1, 0.5]]), np.array([[0.75, 0.25]]))
    assert brightness(found, (2, 2)).tolist() == [[[1, 0.25], [0.75, 0]]]
