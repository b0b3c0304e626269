import json

import numpy as np
import pytest
import torch
import yaml
from coco_scenes import write_scenes
from configs import DEMO, TINY, config, make, tiny_plan
from tiny_base import write_tiny_base

from topicap.cli import main
from topicap.estimate import jobs, timing
from topicap.pipeline.registry import STAGES, make_plan
from topicap.pipeline.stages.captioner import add_captioner
from topicap.pipeline.stages.features import add_features
from topicap.settings.load import load_settings


@pytest.fixture(autouse=True)
def clock(monkeypatch, tmp_path):
    """Every piece of work is done, and is said to take one second. Processes start at once."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(timing, "seconds", lambda work, device: (work(), 1.0)[1])
    monkeypatch.setattr(timing, "SECONDS_TO_TIME", 0)
    monkeypatch.setattr(timing.Timer, "start_seconds", lambda *_: 0.0)
    monkeypatch.setattr(timing, "tune_for_steps", lambda: None)
    monkeypatch.setattr(timing, "use_threads", lambda wanted: torch.get_num_threads())


def estimate(tmp_path, capsys, settings, *options):
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(settings))
    assert main(["estimate", "--configfile", str(DEMO), str(TINY), "mine.yaml", *options]) == 0
    return capsys.readouterr().out


def test_it_lists_every_job_of_the_targets_and_makes_none(tmp_path, capsys):
    (images := tmp_path / "images").mkdir()
    (images / "000000000007.jpg").touch()
    settings = {
        "rows": ["t-oe-att-xe", "updown-clta-sae-scst", "nearest", "pretrained", "chosen"],
        "features": {"pretrained": {"backbone": f"pretrained:{write_tiny_base(tmp_path / 'base')}"}},
        "models": {"both": {"ensemble": ["t-oe-att-xe", "transformer-xe"]}, "chosen": {"winner_of": "beam"}},
        "sweeps": {"beam": {"row": "both", "settings": {"beam": [1, 2]}}},
        "submission": {"val2014": str(images), "test2014": str(images)},
        "evaluation": {"metrics": ["cider"]},
    }
    names = ["results/table2.csv", "prior/table1.csv", "submission/both.zip", "report.html"]
    names += ["prior/figure2.png", "diagnostics/topic_leak.csv"]
    targets = [f"--target={name}" for name in names]
    found = json.loads(estimate(tmp_path, capsys, settings, "--json", *targets))
    not_needed = {"download", "detector_env", "regions", "joined_regions", "imported", "extra_captions"}
    assert {job["rule"] for job in found["jobs"]} == STAGES.keys() - not_needed
    assert {stage.cost for stage in STAGES.values()} == jobs.COSTS.keys()
    assert all(job["hours"] > 0 for job in found["jobs"])
    assert found["hours"] == pytest.approx(sum(job["hours"] for job in found["jobs"]))
    assert not list(tmp_path.glob("work/*/*/settings.json"))


def test_its_steps_and_bytes_are_those_of_the_real_jobs_and_finished_ones_are_left_out(tmp_path, capsys):
    settings = {"recipes": {"updown": {"xe": {"epochs": 3, "batch_images": 7}}}}
    target = ["--target", "models/updown-xe"]
    found = json.loads(estimate(tmp_path, capsys, settings, "--json", *target))
    by_rule, plan = {job["rule"]: job for job in found["jobs"]}, tiny_plan(tmp_path, settings)
    steps = len(range(0, plan.settings.dataset.scenes.train, 7))
    validations = plan.settings.dataset.scenes.val / plan.settings.dataset.scenes.train
    assert 3600 * by_rule["captioner"]["hours"] == pytest.approx(3 * (steps + validations))

    model = make(plan, add_captioner(plan, plan.row("updown-xe"), 1)) / "model/weights.safetensors"
    store = sum(path.stat().st_size for path in add_features(plan, "regions").glob("*.arrow"))
    kept = model.stat().st_size + (model.parents[1] / "last.pt").stat().st_size
    assert 1e9 * by_rule["captioner"]["gigabytes"] == pytest.approx(kept, rel=0.1)
    assert 1e9 * by_rule["features"]["gigabytes"] == pytest.approx(store, rel=0.1)
    assert estimate(tmp_path, capsys, settings, *target) == "Every job is finished.\n"


def test_the_detector_on_coco_is_estimated_before_any_download(tmp_path):
    small = {"features": {"regions": {"short_side": 32, "proposals": 40}}, "compute": {"detector_env": "cpu"}}
    plan = make_plan(load_settings(config(small, {"compute": {"device": "cpu"}})))
    found = jobs.forecast(plan, plan.unfinished([add_features(plan, "regions")])).jobs
    shards = [job for job in found if job.rule == "regions"]
    # For each image, one second for the body, and one for each 20 proposals.
    assert len(shards) == 16 and sum(job.hours for job in shards) == pytest.approx(123_287 * 3 / 3600)
    assert sum(job.gigabytes for job in shards) == pytest.approx(18.7, abs=0.1)
    assert {"download", "detector_env", "backbone"} < {job.rule for job in found}
    assert not (tmp_path / "data").exists()


def test_it_reads_the_configs_of_a_projects_snakefile(tmp_path, capsys):
    main(["init", "."])
    (tmp_path / "config/config.yaml").write_text("rows: [updwn-xe]\n")
    assert main(["estimate"]) != 0 and "updwn-xe" in capsys.readouterr().err


def test_imported_features_are_estimated_at_their_real_size(tmp_path, capsys):
    write_scenes(tmp_path / "data", {"train": 6, "val": 2, "test": 2}, seed=0)
    (tmp_path / "features").mkdir()
    for image in range(1, 11):
        np.save(tmp_path / f"features/{image}.npy", np.ones((5, 24), np.float32))
    settings = {
        "dataset": {"path": "data"},
        "features": {"regions": {"backbone": "imported", "files": "features"}},
    }
    found = json.loads(estimate(tmp_path, capsys, settings, "--json", "--target", "models/updown-xe"))
    (imported,) = (job for job in found["jobs"] if job["rule"] == "imported")
    assert 1e9 * imported["gigabytes"] == pytest.approx(10 * (5 + 1) * 24 * 2)
    assert "5 regions of width 24" in imported["note"]
    assert found["timed_on"].startswith("the CPU (") and found["gpu_hours"] == 0


def test_gpu_hours_are_those_of_the_jobs_that_use_torch(tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "choose_device", lambda _: torch.device("cuda"))
    monkeypatch.setattr(timing, "choose_precision", lambda *_: torch.bfloat16)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "NVIDIA A100")
    monkeypatch.setattr(jobs, "COSTS", {rule: lambda *_: timing.Cost(3600) for rule in jobs.COSTS})
    plan = tiny_plan(tmp_path)
    found = jobs.forecast(plan, plan.unfinished([add_captioner(plan, plan.row("updown-clta-xe"), 1)]))
    assert {job.rule for job in found.jobs if job.device == "gpu"} == {"features", "captioner"}
    assert found.hours("gpu") == 2 and found.hours("cpu") == 5  # scenes, dataset, vocabulary, weights, LDA
    assert found.hardware.startswith("NVIDIA A100 in bfloat16")
