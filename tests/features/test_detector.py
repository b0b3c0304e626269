"""What needs no detectron2. `tests/workflow/test_detectron2.py` has the rest."""

import pickle
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import nms

from topicap.features import settings as registry
from topicap.features.detector.process import DetectorProcess
from topicap.features.detector.selection import select_regions
from topicap.features.detector.weights import fetch_detector, read_checkpoint
from topicap.io.errors import InputError


@given(st.integers(0, 1000), st.sampled_from([(6, 6), (2, 20), (25, 30), (50, 60)]))
def test_selection_is_a_suppression_for_each_class(seed, bounds):
    rng = np.random.default_rng(seed)
    corners = rng.random((40, 2), np.float32) * 50
    boxes = np.concatenate([corners, corners + 10 + rng.random((40, 2), np.float32) * 40], 1)
    scores = rng.dirichlet([0.1] * 5 + [2], 40)[:, :5].astype(np.float32)
    best = np.zeros(40)
    for column in scores.T:
        kept = nms(torch.from_numpy(boxes), torch.from_numpy(column.copy()), 0.3).numpy()
        best[kept] = np.maximum(best[kept], column[kept])
    ranked, confident = np.argsort(-best, kind="stable"), (best >= 0.2).sum()
    expected = ranked[: bounds[0] if confident < bounds[0] else min(confident, bounds[1])]
    assert select_regions(boxes, scores, *bounds).tolist() == expected.tolist()


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_model_zoo_pickle_is_read(tmp_path, protocol):
    stored = {"model": {"w": np.eye(2, dtype=np.float32)}, "__author__": "a zoo"}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(stored, protocol))
    assert read_checkpoint(tmp_path / "a.pkl")["w"].tolist() == [[1, 0], [0, 1]]


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"model": {"w": print}}))
    with pytest.raises(InputError, match=r"a\.pkl.*would run builtins\.print"):
        read_checkpoint(tmp_path / "a.pkl")


def test_downloaded_weights_are_checked(tmp_path, server, monkeypatch):
    server.files["a.pkl"] = b"something else"
    zoo = registry.DETECTORS["coco-r101-c4"]._replace(url=f"{server.url}/a.pkl")
    monkeypatch.setitem(registry.DETECTORS, "coco-r101-c4", zoo)
    with pytest.raises(InputError, match="checksum differs"):
        fetch_detector("coco-r101-c4", "pretrained", tmp_path, sys.executable)


def test_a_detector_that_dies_is_reported():
    with pytest.raises(InputError, match="ended with status 1"):
        DetectorProcess("false").ask({"pixels": np.zeros(10**6)})
