"""What stops a workflow with a detector before its long jobs: seen test images, and a Python that fails."""

import os
from dataclasses import replace

import pytest
from configs import config, make, nested, tiny_plan

from topicap.data import coco_download
from topicap.features.detector import environment
from topicap.pipeline.registry import make_plan
from topicap.pipeline.stages.detector_env import add_detector_env, python_errors
from topicap.pipeline.stages.features import add_features
from topicap.settings.load import load_settings

GENOME, COCO = "detectron2:visual-genome", "detectron2:coco-r101-c4"


@pytest.fixture(autouse=True)
def in_an_empty_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planned(**regions):
    plan = make_plan(load_settings(config(nested("features.regions", regions))), errors=[])
    return add_features(plan, "regions"), plan.errors


@pytest.mark.parametrize(
    ("backbone", "dataset", "split", "is_refused"),
    [
        (GENOME, "coco", "karpathy", False),
        (GENOME, "coco", "karpathy-subset", False),
        (GENOME, "coco", "seeded", True),
        (GENOME, "coco", "lists", True),
        (COCO, "coco", "karpathy", True),
        (COCO, "coco", "seeded", True),
        (COCO, "flickr30k", "karpathy", False),
        (COCO, "coco-format", "seeded", False),
    ],
)
def test_a_detector_is_refused_where_it_has_seen_test_images(
    monkeypatch, backbone, dataset, split, is_refused
):
    data = replace(coco_download.placeholder_fingerprint(), name=dataset, split_name=split)
    monkeypatch.setattr(coco_download, "placeholder_fingerprint", lambda: data)
    store, errors = planned(backbone=backbone)
    assert ["overlap this split's test images" in message for message in errors] == [True] * is_refused
    assert planned(backbone=backbone, allow_seen_images=True) == (store, [])
    assert planned(backbone=backbone, weights="untrained")[1] == []


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def cpu_only_python(tmp_path, monkeypatch):
    """A machine with a GPU, and a script that stands for a Python whose kernels fail on it."""
    script(tmp_path / "bin/nvidia-smi", "echo 'GPU 0: Tesla P100'")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return script(tmp_path / "python", 'case "$5" in *cuda*) echo "no kernel image" >&2; exit 1;; esac')


def detector_plan(folder, **compute):
    return tiny_plan(folder, nested("features.regions.backbone", GENOME), {"compute": compute})


def test_a_named_python_is_tried_on_the_gpu_that_the_jobs_would_use(cpu_only_python, tmp_path):
    def errors(device):
        plan = detector_plan(tmp_path, device=device, detector_env=str(cpu_only_python))
        runs = plan.unfinished([add_features(plan, "regions")])
        return {message for run in runs for message in run.stage.preflight_errors(run.folder)}

    (message,) = errors("auto")
    assert "cannot run it on this machine's GPU (no kernel image)" in message and not errors("cpu")


def test_an_environment_is_tried_once_it_is_built_and_before_later_runs(
    cpu_only_python, tmp_path, monkeypatch, capsys
):
    def create(build, folder):
        script(environment.python_in(folder), f'exec {cpu_only_python} "$@"')

    monkeypatch.setattr(environment, "create", create)
    plan = detector_plan(tmp_path, device="auto", detector_env="cuda")
    python, (folder,) = add_detector_env(plan)
    assert python_errors(python, "auto") == []
    with pytest.raises(SystemExit):
        make(plan, folder)
    assert "no kernel image" in capsys.readouterr().err and not plan.is_finished(folder)

    on_cpu = detector_plan(tmp_path, device="cpu", detector_env="cuda")
    assert make(on_cpu, add_detector_env(on_cpu)[1][0]) == folder
    python_errors.cache_clear()
    assert "no kernel image" in python_errors(python, "auto")[0]


def test_the_cpu_build_is_refused_for_a_gpu_before_it_is_built(cpu_only_python, tmp_path):
    plan = detector_plan(tmp_path, device="auto", detector_env="cpu")
    _, (folder,) = add_detector_env(plan)
    assert any(
        "detector_env is cpu" in message for message in plan.runs[folder].stage.preflight_errors(folder)
    )
