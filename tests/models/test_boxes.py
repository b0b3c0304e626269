"""The boxes that a decoder reads from `Images`."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from toy_models import toy_features

from topicap.io.errors import InputError
from topicap.models.decoder import Images

PIXELS = [
    np.array([[0, 0, 400, 100], [100, 50, 200, 200]], np.float32),
    np.array([[5, 0, 10, 30]], np.float32),
]


@pytest.mark.parametrize("scale", [1, 8])
def test_boxes_do_not_depend_on_the_resolution_and_are_zero_at_padding(scale):
    features = [
        replace(f, boxes=scale * boxes) for f, boxes in zip(toy_features([2, 1]), PIXELS, strict=True)
    ]
    assert Images.stack(features).to(torch.device("cpu")).boxes.tolist() == [
        [[0, 0, 1, 0.5], [0.25, 0.25, 0.5, 1]],
        [[0.5, 0, 1, 1], [0, 0, 0, 0]],
    ]


def test_each_store_of_an_ensemble_has_its_own_grid_in_reading_order():
    four, one = toy_features([4, 1])
    images = Images.stack([replace(one, others=(four,))], grids=[1, 2])
    assert images.boxes.tolist() == [[[0, 0, 1, 1]]]
    assert (2 * images.others[0].boxes).tolist() == [[[0, 0, 1, 1], [1, 0, 2, 1], [0, 1, 1, 2], [1, 1, 2, 2]]]


def test_features_without_boxes_are_an_error_and_not_taken_for_a_grid():
    with pytest.raises(InputError, match="came without boxes"):
        _ = Images.stack(toy_features([4])).boxes
