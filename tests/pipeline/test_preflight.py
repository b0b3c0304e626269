import shutil
from types import SimpleNamespace

import pytest
import torch
from configs import DEMO, TINY, config, make, nested, tiny_plan
from torchvision import models

from topicap.features import settings as registry
from topicap.pipeline.preflight import machine_errors
from topicap.pipeline.stages.captions import add_captions
from topicap.pipeline.stages.features import add_features
from topicap.pipeline.workflow import open_workflow
from topicap.runtime import nvidia

DETECTOR = {"features": {"regions": {"backbone": "detectron2:coco-r101-c4", "weights": "pretrained"}}}


def test_one_message_lists_all_that_is_missing(tmp_path, monkeypatch, server, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("PATH", "MAMBA_EXE", "CONDA_EXE"):
        monkeypatch.setenv(name, "")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    zoo = registry.DETECTORS["coco-r101-c4"]._replace(
        checkpoints=(registry.Checkpoint(f"{server.url}/detector.pkl", ""),)
    )
    monkeypatch.setitem(registry.DETECTORS, "coco-r101-c4", zoo)
    monkeypatch.setattr(models.ResNet18_Weights.IMAGENET1K_V1.value, "url", f"{server.url}/resnet.pth")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    wrong = {
        "dataset": {"path": "phtos"},
        "features": {"resnet": {"weights": "pretrained"}, "vgg": {"weights": "mine.pth"}},
        "priors": {"extra_captions": "more.txt"},
    }
    _, results = open_workflow(config(DEMO, TINY, DETECTOR, wrong), main_process=True)
    results.result("table2.csv")({})
    with pytest.raises(SystemExit):
        results.start()
    lines = capsys.readouterr().err.splitlines()
    for named in (
        "phtos",
        "mine.pth",
        "more.txt",
        "detector.pkl",
        "resnet.pth",
        "micromamba",
        "1.0 GB are free",
    ):
        assert sum(named in line for line in lines) == 1, named
    assert len(lines) == 8 and not list(tmp_path.glob("work/*/*/settings.json"))


def test_a_python_without_detectron2_is_named(tmp_path):
    untrained = nested("features.regions.weights", "untrained")
    plan = tiny_plan(tmp_path, DETECTOR, untrained, nested("compute.detector_env", "/no/python"))
    (message,) = machine_errors(plan, plan.unfinished([add_features(plan, "regions")]))
    assert "/no/python cannot run detectron2" in message


def test_the_estimate_of_a_store_is_its_size_and_stored_features_are_not_counted_again(tmp_path):
    plan = tiny_plan(tmp_path)
    features, work = add_features(plan, "regions"), plan.settings.work_dir
    estimate = plan.runs[features].stage.disk_bytes(work, 54)[work]
    size = sum(path.stat().st_size for path in make(plan, features).glob("*.arrow"))
    assert 0.7 * size < estimate <= size and plan.runs[features].stage.disk_bytes(work, 54)[work] == 0


def test_the_detectors_environment_and_shards_rerun_nothing(tmp_path):
    def captions(*layers):
        plan = tiny_plan(tmp_path, DETECTOR, *layers)
        return add_captions(plan, plan.row("updown-xe"), 1), add_features(plan, "regions")

    assert captions() == captions({"compute": {"shards": 3, "detector_env": "cuda"}})
    assert captions() == captions(nested("features.regions.grid", 5))
    assert captions()[0] != captions(nested("features.regions.min_regions", 10))[0]


def test_a_gpu_that_torch_cannot_use_stops_the_workflow_and_a_clusters_job(tmp_path, monkeypatch, capsys):
    (smi := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Tesla V100, 535.104.05, 7.0'\n")
    smi.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(nvidia, "try_torch", lambda: nvidia.Trial("2.14.1", "13.0", "the driver is too old"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)

    def errors(device):
        plan = tiny_plan(tmp_path, nested("compute.device", device))
        return plan, list(machine_errors(plan, plan.unfinished([add_features(plan, "regions")])))

    plan, (message,) = errors("auto")
    assert "Tesla V100" in message and "535.104.05" in message and errors("cpu")[1] == []
    with pytest.raises(SystemExit):
        make(plan, add_features(plan, "regions"))
    assert message in capsys.readouterr().err
