"""The four kinds of captioner run: their stored settings, and what they do before they take the GPU."""

import json

import pytest
from configs import make, prepare, tiny_plan

from topicap.io.digests import digest
from topicap.metrics.cider import CiderD
from topicap.pipeline.cache import read_stage
from topicap.pipeline.stage import Role, TorchStage
from topicap.pipeline.stages import captioner
from topicap.pipeline.stages.captioner import CaptionerStage, add_captioner

QUICK = {
    "dataset": {"scenes": {"train": 10, "val": 2, "test": 2}},
    "features": {"regions": {"backbone": "builtin:histograms", "weights": "pretrained"}},
    "recipes": {"updown": {"xe": {"epochs": 1}, "scst": {"epochs": 1}}},
    "models": {"joined": {"ensemble": ["updown-xe", "updown-scst"]}},
}
KINDS = {
    "updown-xe": captioner.CrossEntropyStage,
    "updown-scst": captioner.SelfCriticalStage,
    "nearest": captioner.UntrainedStage,
    "joined": captioner.EnsembleStage,
}


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    return tiny_plan(tmp_path_factory.mktemp("kinds"), QUICK)


@pytest.mark.parametrize("row", KINDS)
def test_a_runs_settings_are_read_back_as_its_own_kind(plan, row):
    run = add_captioner(plan, plan.row(row), 1)
    plan.runs[run].write_settings()
    planned = plan.runs[run].stage
    assert type(planned) is KINDS[row] and read_stage(CaptionerStage, run) == planned

    # A stored run may also hold, at their defaults, the keys of the other kinds.
    stored = json.loads((run / "settings.json").read_text())
    others = {"model": None, "xe": None, "scst": None, "sae": None, "kl_weight": 0.0, "start_digest": ""}
    stored["settings"] = others | stored["settings"]
    (run / "settings.json").write_text(json.dumps(stored))
    assert read_stage(CaptionerStage, run) == planned


def test_a_run_without_training_hashes_the_section_that_released_runs_have(plan):
    stage = plan.runs[add_captioner(plan, plan.row("joined"), 1)].stage
    assert digest(stage.dump(Role.SETTING, exclude_defaults=True)["xe"]) == "37c1c027207ae483a2d252104048abdd"


@pytest.mark.parametrize("row", KINDS)
def test_the_data_and_the_reward_are_ready_before_the_job_takes_the_gpu(plan, row, monkeypatch):
    run, events = prepare(plan, add_captioner(plan, plan.row(row), 2)), []

    def record(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: events.append(name) or original(*a, **k))

    record(CaptionerStage, "load_data")
    record(CiderD, "__init__")
    record(TorchStage, "set_up_device")
    make(plan, run)
    taken = events.index("set_up_device")
    assert "load_data" in events[:taken]
    if row != "nearest":  # its decoder scores captions as it decodes
        assert events[taken + 1 :] == []
