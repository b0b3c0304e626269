"""Users' loss terms, from the config to the curve, and the learning-rate schedule."""

import sys
from pathlib import Path

import pytest
import torch
from configs import make, nested, prepare, result, tiny_plan, trained
from manual import FILES

import topicap
from topicap.io.errors import InputError
from topicap.pipeline.stages.captioner import add_captioner
from topicap.runtime import user_code
from topicap.training.curve import read_curve
from topicap.training.settings import LearningRateSchedule

TERMS = """
import torch
from topicap.training import LossTerm

class Learned(LossTerm):
    def __init__(self):
        super().__init__()
        self.value = torch.nn.Parameter(torch.ones(()))

    def forward(self, prediction, captions):
        return self.value.square()

class PerToken(LossTerm):
    def forward(self, prediction, captions):
        return prediction.logits.sum(1)

class Plain(torch.nn.Module):
    pass
"""
QUICK = {
    "dataset": {"scenes": {"train": 10, "val": 2, "test": 2}},
    "features": {"regions": {"backbone": "builtin:histograms", "weights": "pretrained"}},
    "recipes": {"updown": {"xe": {"epochs": 2}}},
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    Path("confidence.py").write_text(FILES["confidence.py"])
    Path("terms.py").write_text(TERMS)
    yield
    while user_code._imported:
        sys.modules.pop(user_code._imported.popitem()[0], None)


def plan_with(losses):
    return tiny_plan(Path(), QUICK, nested("recipes.updown.xe.losses", losses))


def runs_with(losses):
    plan = plan_with(losses)
    add_captioner(plan, plan.row("updown-clta-sae-xe"), 1)
    return set(plan.runs)


def test_terms_are_added_with_their_weights_and_the_model_loads_without_their_code():
    plan = plan_with({"confidence:Entropy": 0.5, "terms:Learned": 2})
    first, second = read_curve(trained(plan))
    expected = first["caption_loss"] + 0.5 * first["confidence.Entropy"] + 2 * first["terms.Learned"]
    assert first["loss"] == pytest.approx(expected, abs=1e-3)
    assert second["terms.Learned"] < first["terms.Learned"]

    folder = result(plan, "models/updown-xe")
    Path("confidence.py").unlink()
    assert topicap.load(folder).caption(torch.zeros(3, 32, 32))


def test_a_term_changes_what_the_decoder_learns():
    plain, penalised = (read_curve(trained(plan_with({"confidence:Entropy": w}))) for w in (0, 5))
    assert penalised[-1]["caption_loss"] > plain[-1]["loss"]


def test_a_terms_weight_and_source_are_hashed_with_the_captioner_alone():
    plain, before = runs_with({}), runs_with({"confidence:Entropy": 0.1})
    assert runs_with({"confidence:Entropy": 0}) == plain
    heavier = runs_with({"confidence:Entropy": 0.2})
    Path("confidence.py").write_text(FILES["confidence.py"].replace(".mean()", ".sum()"))
    for other in (plain, heavier, runs_with({"confidence:Entropy": 0.1})):
        assert [folder.parent.name for folder in other - before] == ["captioner"]


@pytest.mark.parametrize(
    ("losses", "message"),
    [
        ({"entropy": 1}, "should name a class as module:Class"),
        ({"confidence:Entropie": 1}, "confidence.py has no class Entropie"),
        ({"terms:Plain": 1}, "should subclass topicap.training.LossTerm"),
        ({"confidence:Entropy": True}, "should be a number"),
    ],
)
def test_a_wrong_term_is_refused_before_any_job(losses, message):
    with pytest.raises(InputError, match=f"recipes.updown.xe.*{message}"):
        plan_with(losses)


def test_a_term_that_returns_no_scalar_is_named(capsys):
    with pytest.raises(SystemExit):
        trained(plan_with({"terms:PerToken": 1}))
    assert "terms:PerToken.forward must return a scalar tensor" in capsys.readouterr().err


def test_a_job_refuses_a_term_that_was_edited_after_planning(capsys):
    plan = plan_with({"confidence:Entropy": 0.1})
    run = prepare(plan, add_captioner(plan, plan.row("updown-xe"), 1))
    Path("confidence.py").write_text(FILES["confidence.py"] + "# edited\n")
    with pytest.raises(SystemExit):
        make(plan, run)
    assert "confidence:Entropy has changed since the workflow started" in capsys.readouterr().err


def test_the_learning_rate_warms_up_by_step_and_decays_by_epoch_or_on_a_plateau():
    fixed = LearningRateSchedule(1.0, decay=0.5, decay_every=2, warmup_steps=4)
    assert [fixed.learning_rate(0, step=step) for step in range(6)] == [0.25, 0.5, 0.75, 1, 1, 1]
    assert [fixed.learning_rate(epoch) for epoch in range(5)] == [1, 1, 0.5, 0.5, 0.25]
    scores, plateau = [1, 2, 2, 1, 3, 0, 0], LearningRateSchedule(1.0, decay=0.5, plateau_epochs=2)
    assert [plateau.learning_rate(n, scores[:n]) for n in range(3, 8)] == [1, 0.5, 0.5, 0.5, 0.25]
