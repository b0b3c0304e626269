"""When a job takes its GPU, what it does when the GPU is full or missing, and how it names itself."""

import os
from dataclasses import replace

import pytest
import torch
from configs import DEMO, ROOT, TINY, config, make, nested, prepare, tiny_plan

from topicap.estimate.jobs import COSTS
from topicap.pipeline import preflight
from topicap.pipeline.job import run_job
from topicap.pipeline.registry import STAGES, make_plan
from topicap.pipeline.stage import Job
from topicap.pipeline.stages.captioner import add_captioner
from topicap.pipeline.stages.features import add_features
from topicap.pipeline.stages.sae import add_sae
from topicap.pipeline.workflow import open_workflow
from topicap.runtime import gpu_sharing, nvidia
from topicap.runtime.gpu_sharing import VISIBLE, GpuLease, GpuRequest
from topicap.settings.load import load_settings
from topicap.training.update import Update

SMALL = {
    "compute": {"device": "auto"},
    "features": {"regions": {"backbone": "builtin:histograms"}},
    "recipes": {"updown": {"xe": {"epochs": 1}, "scst": {"epochs": 1}}},
}


@pytest.fixture(autouse=True)
def no_cuda(monkeypatch, tmp_path, without_java):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(nvidia, "PCI_DEVICES", tmp_path / "pci")
    monkeypatch.setattr(nvidia, "try_torch", lambda: nvidia.Trial("2.14.1", "13.0", "no driver"))
    monkeypatch.delenv(VISIBLE, raising=False)


@pytest.fixture
def two_cards(monkeypatch):
    monkeypatch.setattr(gpu_sharing, "visible_gpus", lambda: ["4", "7"])


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("jobs")


def test_every_stage_has_a_file_a_cost_and_a_place_in_the_registry():
    files = {path.stem for path in ROOT.glob("src/topicap/pipeline/stages/[!_]*.py") if has_rule(path)}
    assert files == {stage.__module__.rpartition(".")[2] for stage in STAGES.values()}
    assert {stage.cost for stage in STAGES.values()} == COSTS.keys()


def has_rule(path):
    return any(line.startswith(("    rule, ", "    rule = ")) for line in path.read_text().splitlines())


def test_the_data_and_the_reward_are_ready_before_the_gpu_is_taken(home, two_cards, monkeypatch):
    from topicap.metrics.cider import CiderD

    plan = tiny_plan(home, SMALL)
    folder = prepare(plan, add_captioner(plan, plan.row("updown-scst"), 1))
    events = []

    def record(cls, method, event):
        original = getattr(cls, method)
        monkeypatch.setattr(cls, method, lambda *a, **k: events.append(event) or original(*a, **k))

    record(CiderD, "__init__", "index")
    record(GpuLease, "take", "lease")
    record(Update, "__init__", "training")
    make(plan, folder)
    assert events[: events.index("training") + 1] == ["index", "index", "lease", "training"]
    assert events.count("index") == 2  # one for validation and one for the reward


def test_a_sharing_job_uses_the_gpu_that_it_leased(home, two_cards, monkeypatch):
    plan = tiny_plan(home, SMALL)
    stage, selected = plan.runs[add_sae(plan, "denoising")].stage, []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "set_device", selected.append)
    jobs = [Job(home, lease=GpuLease(GpuRequest())) for _ in range(2)]
    assert [str(stage.set_up_device(job)) for job in jobs] == ["cuda:0", "cuda:1"]
    assert selected == [torch.device("cuda:1")]
    for job in jobs:
        job.lease.release()


def test_extraction_and_its_subprocesses_see_only_their_own_gpu(tmp_path, two_cards, monkeypatch):
    plan = tiny_plan(tmp_path, SMALL)
    folder = prepare(plan, add_features(plan, "regions"))
    stage, seen, other = type(plan.runs[folder].stage), [], GpuLease(GpuRequest())
    run = stage.run
    monkeypatch.setattr(stage, "run", lambda *given: seen.append(os.environ[VISIBLE]) or run(*given))
    other.take()
    make(plan, folder)
    other.release()
    assert seen == ["7"] and VISIBLE not in os.environ


def test_a_full_gpu_restarts_a_sharing_job_and_stops_one_that_is_alone(home, two_cards, monkeypatch, capsys):
    plan = tiny_plan(home, SMALL)
    folder = prepare(plan, add_sae(plan, "denoising"))
    arguments = (STAGES["sae"], Job(folder), home / "job.log")

    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB.")

    with monkeypatch.context() as full:
        full.setattr(Update, "__call__", fail)
        assert run_job(*arguments, GpuRequest(max_jobs=3)) is False and not (folder / "done").exists()
        with pytest.raises(SystemExit):
            run_job(*arguments, GpuRequest())
    said = capsys.readouterr().err
    assert "lower compute.jobs_per_gpu" in said and "no other topicap job" in said and "Traceback" not in said
    assert run_job(*arguments, GpuRequest()) is True and plan.is_finished(folder)


def test_progress_bars_and_messages_name_their_job(home, capsys):
    plan = tiny_plan(home, SMALL, nested("priors.sae.epochs", 1))
    folder = prepare(plan, add_sae(plan, "denoising"))
    capsys.readouterr()
    make(plan, folder)
    lines = [line for line in capsys.readouterr().err.splitlines() if line.strip()]
    assert any("%|" in line for line in lines) and any("val_loss" in line for line in lines)
    assert all(line.startswith("sae synthetic-denoising: ") for line in lines), lines


def start_coco(*layers, **options):
    """Start the default config as Snakemake would, without the checks that would try its addresses."""
    work, results = open_workflow(config(nested("compute.preflight", False), *layers), main_process=True)
    results.result("models/topic-xe")({})
    results.start(**options)
    return work


def test_coco_does_not_start_without_a_gpu_even_without_preflight(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        start_coco()
    assert "compute.device: cpu" in capsys.readouterr().err
    assert not list(tmp_path.glob("work/*/*/settings.json"))


@pytest.mark.parametrize(
    ("layer", "options"),
    [
        (nested("compute.device", "cpu"), {}),
        ({}, {"on_cluster": True}),
        ({}, {"rules": {"download", "dataset", "vocabulary"}}),
    ],
    ids=["asked for", "login node", "text only"],
)
def test_coco_starts_without_a_gpu_where_it_needs_none(tmp_path, monkeypatch, layer, options):
    monkeypatch.chdir(tmp_path)
    work = start_coco(layer, **options)
    assert work.to_make and all((run.folder / "settings.json").exists() for run in work.to_make.values())


def test_a_clusters_job_for_coco_does_not_fall_back_to_the_cpu(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    work = start_coco(on_cluster=True)
    run = next(run for run in work.to_make.values() if run.stage.rule == "features")
    with pytest.raises(SystemExit):
        run_job(type(run.stage), Job(run.folder), tmp_path / "job.log")
    assert nvidia.NO_GPU in capsys.readouterr().err


@pytest.mark.parametrize("name", ["demo", "flickr8k", "photos", "best"])
def test_the_other_configs_need_no_gpu(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    plan = make_plan(load_settings(config(ROOT / f"config/{name}.yaml")), errors=[])
    assert plan.settings.compute.device == "auto" and not preflight.needs_gpu(plan)


@pytest.mark.parametrize(("images", "needs_gpu"), [(113_287, True), (74, False)])
def test_coco_in_another_folder_needs_a_gpu_unless_it_is_a_sample(tmp_path, monkeypatch, images, needs_gpu):
    plan = make_plan(load_settings(config(DEMO, TINY, SMALL, {"work_dir": str(tmp_path)})))
    coco = replace(preflight.data_of(plan), name="coco", counts={"train": images})
    monkeypatch.setattr(preflight, "data_of", lambda _: coco)
    assert preflight.needs_gpu(plan) is needs_gpu
