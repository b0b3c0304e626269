"""The default config on real COCO images, through real detectron2 in the environment that its rule builds."""

import json
import os
import pickle
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from configs import DEFAULT, config, snakemake
from PIL import Image
from safetensors.numpy import load_file

import topicap
from topicap.data.stored import read_split
from topicap.features.detector import environment, worker
from topicap.features.detector.regions import RegionExtractor
from topicap.features.detector.weights import fetch_detector
from topicap.features.settings import FeatureSettings
from topicap.features.store import FeatureStore
from topicap.io.errors import InputError
from topicap.io.files import read_csv

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not environment.conda(), reason="needs micromamba, mamba or conda"),
]
BRIEF = {"xe": {"epochs": 1}, "scst": {"epochs": 1}}
NARROW = {"width": 32, "word_width": 32}
SMALL = {  # sizes, epochs, and weights that cannot be had everywhere
    "features": {
        "regions": {"weights": "untrained", "short_side": 128, "proposals": 40},
        "resnet": {"weights": "untrained", "image_size": 64, "grid": 2},
        "vgg": {"weights": "untrained", "image_size": 64, "grid": 2},
    },
    "recipes": {
        "updown": {"model": NARROW | {"attention_width": 16}, **BRIEF},
        "aoanet": {"model": NARROW, **BRIEF},
        "guided": {"model": NARROW | {"attention_width": 16}, **BRIEF},
    },
    "evaluation": {"metrics": ["cider"]},
    "priors": {"sae": {"width": 16, "epochs": 1}},
    "guidance": {"classifier": {"epochs": 2}, "retrieval": {"width": 16, "epochs": 1}},
    "compute": {"shards": 2, "threads": 1, "detector_env": "cuda" if torch.cuda.is_available() else "cpu"},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, real_data):
    folder = tmp_path_factory.mktemp("coco-sample")
    dataset = {"path": str(real_data / "coco-sample"), "splits": str(real_data / "karpathy")}
    done = snakemake(
        folder,
        SMALL,
        {"dataset": dataset},
        base=[],
        args=["--resources", "gpu=1", "--", "results/table2.csv"],
    )
    assert done.jobs.count("regions") == 2 and "detector_env" in done.jobs
    yield folder
    shutil.rmtree(folder / "work/detector_env")  # gigabytes


@pytest.fixture(scope="module")
def python(request):
    """A Python with detectron2: the one that the variable names, or else the one that the workflow builds."""
    if named := os.environ.get(environment.VARIABLE):
        return Path(named)
    return environment.python_in(next(request.getfixturevalue("folder").glob("work/detector_env/*")))


def test_the_default_config_gives_all_its_rows(folder):
    rows = read_csv(folder / "results/table2.csv")
    assert [f"{row['model']}-{row['training']}" for row in rows] == config(DEFAULT)["rows"]
    assert all(row["cider"] and row["dataset"] == "coco" and not row["published_cider"] for row in rows)
    assert {row["features"] for row in rows[4:]} == {
        "untrained detectron2:visual-genome 36 bottom-up regions"
    }
    (dataset,) = folder.glob("work/dataset/*")
    assert [len(read_split(dataset, split)) for split in ("train", "val", "test")] == [74, 10, 16]


def test_a_photograph_gets_the_stores_regions_boxes_and_caption(folder, real_data, monkeypatch):
    monkeypatch.chdir(folder)
    store, images = (
        FeatureStore(next(folder.glob("work/joined_regions/*"))),
        read_split(next(folder.glob("work/dataset/*")), "test")[:3],
    )
    paths = [real_data / "coco-sample" / image.file for image in images]
    said = json.loads(
        (folder / read_csv(folder / "results/table2.csv")[4]["run"] / "test_captions.json").read_text()
    )
    for image, path, stored, found in zip(
        images, paths, said, topicap.load("results/models/updown-xe").each(paths, None), strict=False
    ):
        kept = store[image.key]
        assert kept.regions.shape == (36, 2048) and found.caption == stored["caption"]
        np.testing.assert_allclose(found.features.regions, kept.regions, rtol=1e-2, atol=1e-2)
        with Image.open(path) as photo:
            reach = kept.boxes[:, 2:].max(0) / photo.size
        assert kept.boxes.min() >= 0 and (reach <= 1.001).all() and (reach > 0.5).all()


@pytest.mark.parametrize("name", ["coco-r101-c4", "visual-genome"])
def test_a_checkpoint_is_taken_only_if_all_of_its_tensors_fit(python, tmp_path, name):
    fetch_detector(name, "untrained", tmp_path / "random", python)
    tensors = load_file(tmp_path / "random/model.safetensors")
    assert tensors["roi_heads.box_predictor.cls_score.bias"].shape == ({"visual-genome": 1601}.get(name, 81),)

    def fetch(model):
        (tmp_path / "given.pkl").write_bytes(pickle.dumps({"model": model}))
        fetch_detector(name, str(tmp_path / "given.pkl"), tmp_path / "taken", python)

    stem = "backbone.stem.conv1.weight"
    unfit = {key: values for key, values in tensors.items() if "rpn_head.conv.bias" not in key}
    with pytest.raises(InputError, match=f"{stem}, more, proposal_generator.rpn_head.conv.bias$"):
        fetch(unfit | {stem: tensors[stem][:1], "more": np.zeros(1)})
    assert not (tmp_path / "taken").exists()

    fetch(tensors | {stem: tensors[stem] / 57, "roi_heads.box_predictor.fc_attr.bias": np.zeros(512)})
    settings = FeatureSettings(
        backbone=f"detectron2:{name}", min_regions=3, max_regions=8, proposals=8, short_side=96
    )
    extractor = RegionExtractor(tmp_path / "taken", settings, torch.device("cpu"), python)
    (found,) = extractor(
        [extractor.prepare(Image.effect_mandelbrot((300, 200), (-2, -1, 1, 1), 50).convert("RGB"))]
    )
    assert 3 <= len(found.regions) == len(found.boxes) <= 8 and found.regions.shape[1] == 2048


@pytest.fixture(scope="module")
def port_weights(python, tmp_path_factory):
    """Random weights with the names of LXMERT's port. Their proposals are their anchors, all 40 × 24."""
    folder = tmp_path_factory.mktemp("random")
    fetch_detector("visual-genome", "untrained", folder, python)
    state = {
        name: torch.from_numpy(values) for name, values in load_file(folder / "model.safetensors").items()
    }
    for name in [name for name in state if name.endswith("running_mean")]:
        state[name.replace("running_mean", "num_batches_tracked")] = torch.tensor(0)
    state["backbone.stem.conv1.weight"] /= 57
    state["proposal_generator.rpn_head.anchor_deltas.weight"].zero_()
    state[worker.ANCHORS] = torch.tensor([[-20.0, -12.0, 20.0, 12.0]] * 12)
    return state


def small_extractor(folder, python):
    settings = FeatureSettings(
        backbone="detectron2:visual-genome", min_regions=8, max_regions=8, proposals=8, short_side=128
    )
    return RegionExtractor(folder, settings, torch.device("cpu"), python)


def test_both_published_forms_give_the_same_regions_from_their_own_anchors(python, port_weights, tmp_path):
    torch.save(port_weights, tmp_path / "port.bin")
    arrays = {name.removeprefix("backbone."): values.numpy() for name, values in port_weights.items()}
    (tmp_path / "airsplay.pkl").write_bytes(pickle.dumps({"model": arrays, "matching_heuristics": True}))
    found = []
    for name in ("port.bin", "airsplay.pkl"):
        fetch_detector("visual-genome", str(tmp_path / name), tmp_path / "taken", python)
        extractor = small_extractor(tmp_path / "taken", python)
        found += extractor([extractor.prepare(Image.radial_gradient("L").resize((128, 128)).convert("RGB"))])
    np.testing.assert_array_equal(found[0].regions, found[1].regions)
    sides = found[0].boxes[:, 2:] - found[0].boxes[:, :2]
    assert sides.max(0).tolist() == [40, 24] and sides.min() > 15


def test_random_weights_are_found_out(python, port_weights, tmp_path):
    torch.save(port_weights, tmp_path / "port.bin")
    fetch_detector("visual-genome", str(tmp_path / "port.bin"), tmp_path / "taken", python)
    with pytest.raises(InputError, match="look untrained"):
        small_extractor(tmp_path / "taken", python).check_trained([Image.radial_gradient("L")] * 2)


def test_a_cpu_build_passes_on_the_cpu_and_is_refused_where_a_gpu_is_wanted(python, monkeypatch):
    assert environment.find_problem(python, "cpu") is None
    monkeypatch.setattr(environment, "uses_local_gpu", lambda device: True)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "cannot run it on this machine's GPU" in environment.find_problem(python, "auto")


def test_the_visual_genome_network_pools_and_strides_as_caffe_does(python):
    """Neither changes a weight's shape, so no checkpoint would show their absence."""
    script = (
        f"import runpy, torch; build = runpy.run_path({worker.__file__!r})['build']\n"
        "for name in ('coco-r101-c4', 'visual-genome'):\n"
        "    net = build({'name': name, 'proposals': 1, 'untrained': True})\n"
        "    print(net.backbone.stem(torch.zeros(1, 3, 66, 66)).shape[3],"
        " net.roi_heads.res5(torch.zeros(1, 1024, 14, 14)).shape[3], net.roi_heads.res5[2].conv2.dilation[0])"
    )
    assert subprocess.check_output([python, "-I", "-c", script], text=True).splitlines() == [
        "17 7 1",
        "16 14 2",
    ]
