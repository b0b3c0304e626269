"""The demo's backbone."""

import numpy as np
import pytest
import torch
from configs import make, tiny_plan
from PIL import Image

from topicap.features.backbones import fetch_backbone
from topicap.features.backbones.builtin import EDGE_WEIGHT, SCALE, SMALL_COUNT, Histograms
from topicap.features.extractor import GridExtractor
from topicap.features.settings import FeatureSettings
from topicap.io.errors import InputError
from topicap.pipeline.stages.backbone import add_backbone

BACKBONE = "builtin:histograms"
BLACK, RED = 0, 48  # among the 64 colours


def counts(features):
    """Undo the compression, and return the areas, the vertical edges and the horizontal edges."""
    return (SMALL_COUNT * (features / SCALE).expm1()).view(3, 64) / torch.tensor([[1], *[[EDGE_WEIGHT]] * 2])


def test_it_counts_each_colours_pixels_and_edges_in_the_picture_and_in_each_cell():
    pixels = torch.zeros(1, 3, 96, 96)
    pixels[0, 0, 4:14, 82:86] = 1  # a red bar at the top right, 10 high and 4 wide
    pooled, cells = Histograms()(pixels)
    expected = torch.zeros(3, 64)
    expected[:, RED], expected[:, BLACK] = torch.tensor([[40, 20, 8], [96 * 96 - 40, 20, 8]])
    torch.testing.assert_close(counts(pooled[0]), expected)
    assert (cells[0, RED] > 0).nonzero().tolist() == [[0, 2]]
    torch.testing.assert_close(counts(cells[0, :, 0, 2])[:, RED], expected[:, RED])


@pytest.mark.parametrize("size", [32, 100])
def test_bf16_changes_no_feature(tmp_path, size):
    fetch_backbone(BACKBONE, "pretrained", tmp_path)
    settings = FeatureSettings(backbone=BACKBONE, image_size=size, grid=1)
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(50, 70, 3), dtype=np.uint8))
    regions = []
    for precision in (torch.float32, torch.bfloat16):
        extractor = GridExtractor(tmp_path, settings, torch.device("cpu"), precision=precision)
        regions.append(extractor([extractor.prepare(image)])[0].regions)
    assert regions[0].any() and np.array_equal(*regions)


def test_its_run_is_finished_without_a_file_of_weights(tmp_path):
    plan = tiny_plan(tmp_path, {"features": {"regions": {"backbone": BACKBONE}}})
    assert plan.is_finished(make(plan, add_backbone(plan, "regions")))


def test_it_refuses_a_file_of_weights(tmp_path):
    with pytest.raises(InputError, match="has no weights"):
        fetch_backbone(BACKBONE, "mine.pt", tmp_path)
