"""Several processes that train one model."""

import json

import numpy as np
import pytest
import torch
from coco_scenes import write_scenes
from configs import make, nested, prepare, tiny_plan
from training import one_gradient

from topicap.data.read import read_dataset
from topicap.io.files import read_csv
from topicap.pipeline.stages.captioner import add_captioner
from topicap.runtime.workers import launch

TWO_GPUS = pytest.param(
    "cuda", marks=pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
)


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """The second worker's images have fewer regions, and fewer and shorter captions."""
    home = tmp_path_factory.mktemp("uneven")
    write_scenes(home / "data", {"train": 12, "val": 2, "test": 2}, seed=0)
    path = home / "data/annotations/captions_train2014.json"
    document = json.loads(path.read_text())
    kept = {
        a["image_id"]: a | {"caption": "a red"} for a in document["annotations"] if a["image_id"] % 2 == 0
    }
    document["annotations"] = [a for a in document["annotations"] if a["image_id"] % 2] + list(kept.values())
    path.write_text(json.dumps(document))
    (home / "regions").mkdir()
    for image in read_dataset(home / "data").images:
        np.savez(
            home / f"regions/{image.id}.npz",
            feat=np.random.default_rng(image.id).random((2 + image.id % 2 * image.id, 6)),
        )
    imported = {"backbone": "imported", "files": str(home / "regions")}
    return home, {
        "dataset": {"path": str(home / "data")},
        "features": {"regions": imported, "resnet": imported},
    }


@pytest.mark.parametrize("device", ["cpu", TWO_GPUS])
def test_two_workers_give_the_gradient_of_one(uneven, tmp_path, device):
    plan, folders = tiny_plan(*uneven), []
    for row in (
        "updown-xe",
        "aoanet-xe",
        "updown-clta-sae-xe",
        "aoanet-clta-sae-xe",
        "t-oe-att-xe",
        "topic-xe",
    ):
        folders.append(str(prepare(plan, add_captioner(plan, plan.row(row), 1))))
    launch([one_gradient.__file__, str(tmp_path / "worker"), device, *folders], 2)
    alone = one_gradient.gradients(folders, torch.device(device))
    for worker in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"worker{worker}"), alone, rtol=1e-4, atol=1e-6)


@pytest.mark.slow
def test_jobs_run_on_the_workers_that_the_config_asks_for(uneven, tmp_path):
    short = nested("recipes.updown.xe.epochs", 2)
    curves = []
    for gpus in (1, 2):
        plan = tiny_plan(tmp_path / str(gpus), uneven[1], short, nested("compute.gpus", gpus))
        make(plan, run := add_captioner(plan, plan.row("updown-clta-sae-scst"), 1))
        curves.append([float(row["loss"]) for row in read_csv(plan.runs[run].stage.start / "curve.csv")])
    assert curves[1] != curves[0] and curves[1] == pytest.approx(curves[0], rel=0.05)  # but for dropout


def test_a_worker_that_fails_ends_the_others(monkeypatch):
    monkeypatch.setattr("topicap.runtime.workers.GRACE_SECONDS", 0)
    with pytest.raises(SystemExit, match="3"):
        launch(["-c", "import os, time; os._exit(3) if os.environ['RANK'] == '1' else time.sleep(600)"], 2)
