"""The detector's parts that need no detectron2. `tests/workflow/test_detectron2.py` tests the rest."""

import hashlib
import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.numpy import save_file
from torchvision.ops import nms

from topicap.features.detector import regions
from topicap.features.detector.environment import DetectorProcess
from topicap.features.detector.regions import RegionExtractor, select_regions, suppress_overlaps
from topicap.features.detector.weights import obtain_checkpoint, read_checkpoint, unobtainable
from topicap.features.settings import DETECTORS, Checkpoint, FeatureSettings
from topicap.io.errors import InputError
from topicap.io.files import write_json

GENOME = "visual-genome"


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
    assert select_regions(suppress_overlaps(boxes, scores), *bounds).tolist() == expected.tolist()


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_model_zoo_pickle_is_read(tmp_path, protocol):
    stored = {"model": {"w": np.eye(2, dtype=np.float32)}, "__author__": "a zoo"}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(stored, protocol))
    assert read_checkpoint(tmp_path / "a.pkl")["w"].tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("as_zip", [True, False])
def test_a_torch_state_dict_is_read_in_the_old_and_the_new_format(tmp_path, as_zip):
    torch.save(
        torch.nn.BatchNorm2d(2).state_dict(), tmp_path / "a.bin", _use_new_zipfile_serialization=as_zip
    )
    assert read_checkpoint(tmp_path / "a.bin")["running_var"].tolist() == [1, 1]


@pytest.mark.parametrize("save", [pickle.dump, torch.save])
def test_a_checkpoint_that_names_a_function_is_refused(tmp_path, save):
    with (tmp_path / "a.bin").open("wb") as file:
        save({"model": {"w": print}}, file)
    with pytest.raises(
        InputError, match=r"(?s)a\.bin cannot be read.*(would run builtins\.print|Weights only)"
    ):
        read_checkpoint(tmp_path / "a.bin")


@pytest.mark.parametrize("content", [b"", b"<html>Moved</html>", b"PK\x03\x04cut", pickle.dumps([1])])
def test_a_file_that_is_no_checkpoint_is_named(tmp_path, content):
    (tmp_path / "a.bin").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.bin cannot be read"):
        read_checkpoint(tmp_path / "a.bin")


@pytest.fixture
def published(server, tmp_path, monkeypatch):
    """The files of a server that stands for both addresses. Only the first has a checksum."""
    monkeypatch.chdir(tmp_path)
    checkpoints = (
        Checkpoint(f"{server.url}/first.bin", f"sha256:{hashlib.sha256(b'first').hexdigest()}"),
        Checkpoint(f"{server.url}/second.pkl", ""),
    )
    monkeypatch.setitem(DETECTORS, GENOME, DETECTORS[GENOME]._replace(checkpoints=checkpoints))
    return server.files


@pytest.mark.parametrize(("first", "taken"), [(b"first", b"first"), (None, b"second"), (b"other", b"second")])
def test_the_second_address_serves_if_the_first_is_gone_or_wrong(published, first, taken):
    published.update({"second.pkl": b"second"} | ({"first.bin": first} if first else {}))
    assert unobtainable(GENOME, Path("run")) is None
    assert obtain_checkpoint(GENOME, Path("run")).read_bytes() == taken


def test_without_an_address_the_user_is_told_where_the_file_goes_and_it_is_checked(published):
    advice = "save it as data/detectors/first.bin or data/detectors/second.pkl"
    assert advice in unobtainable(GENOME, Path("run"))
    published["first.bin"] = b"other"
    with pytest.raises(InputError, match=f"checksum differs.*404.*{advice}"):
        obtain_checkpoint(GENOME, Path("run"))

    own = Path("data/detectors/first.bin")
    own.parent.mkdir(parents=True)
    own.write_bytes(b"cut")
    with pytest.raises(InputError, match=f"^{own} .*checksum differs"):
        obtain_checkpoint(GENOME, Path("run"))
    own.write_bytes(b"first")
    published.clear()
    assert unobtainable(GENOME, Path("new")) is None and obtain_checkpoint(GENOME, Path("new")) == own


def test_a_detector_that_dies_is_reported():
    with pytest.raises(InputError, match="ended with status 1"):
        DetectorProcess("false").ask({"pixels": np.zeros(10**6)})


@pytest.fixture
def extractor_with(tmp_path, monkeypatch):
    """Return a function that makes an extractor whose process gives each image these scores [30, 1600]."""

    def build(scores=None, follows_caffe=True, device="cpu", **options):
        corners = np.arange(30, dtype=np.float32)[:, None].repeat(2, 1) * 20
        answer = {
            "mismatched": np.array([], str),
            "on_gpu": np.array(False),
            "boxes": np.concatenate([corners, corners + 18], 1),
            "features": np.ones((30, 4), np.float32),
            "scores": scores,
        }
        monkeypatch.setattr(
            regions, "DetectorProcess", lambda *_, **__: SimpleNamespace(ask=lambda _: answer)
        )
        save_file({"w": np.zeros(1)}, tmp_path / "model.safetensors")
        description = {"format": 1, "untrained": False} | ({"follows_caffe": True} if follows_caffe else {})
        write_json(tmp_path / "backbone.json", description)
        settings = FeatureSettings(backbone=f"detectron2:{GENOME}", short_side=32)
        return RegionExtractor(tmp_path, settings, torch.device(device), Path("python"), **options)

    return build


def test_weights_look_trained_only_with_confident_boxes_of_several_classes(extractor_with, tmp_path):
    images = [tmp_path / "missing.jpg", *[Image.new("RGB", (32, 32))] * 20]
    varied = np.eye(30, 1600, dtype=np.float32)
    extractor_with(0.25 * varied).check_trained(images)
    with pytest.raises(InputError, match=r"look untrained\. In the first 8 images it found 0 boxes"):
        extractor_with(0.15 * varied).check_trained(images)
    with pytest.raises(InputError, match=r"look untrained.*240 boxes.*in 1 classes"):
        extractor_with(varied[[0] * 30]).check_trained(images)


def test_a_job_never_falls_back_to_the_cpu_and_captioning_says_that_it_does(extractor_with, caplog):
    with pytest.raises(InputError, match="This job has a GPU, but the torch in python finds none"):
        extractor_with(device="cuda", require_gpu=True)
    extractor_with(device="cuda")
    assert "runs on the CPU" in caplog.text


def test_images_are_resized_as_by_opencv_unless_the_folder_is_from_an_earlier_release(extractor_with):
    stripes = Image.fromarray(np.tile(np.array([0, 255, 0], np.uint8), (96, 32))).convert("RGB")
    assert extractor_with().prepare(stripes).pixels.min() == 255  # It samples the middle of each three.
    earlier = extractor_with(follows_caffe=False).prepare(stripes)
    assert np.array_equal(earlier.pixels, stripes.resize((32, 32), Image.Resampling.BILINEAR))
    assert earlier.min_side == 0
