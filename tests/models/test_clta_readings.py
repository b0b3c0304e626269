"""The plug-ins of studies/priors.yaml against their equations, written out for one caption at a time."""

from dataclasses import replace

import pytest
import torch
from configs import ROOT, config
from toy_models import END, pack, toy_decoder, toy_features, toy_images

from topicap.models.kernels.captions import ActiveCaptions
from topicap.models.settings import model_settings
from topicap.runtime.user_code import PROJECT, import_class
from topicap.settings.load import load_settings
from topicap.settings.trials import trials_of
from topicap.training.losses import LossTerm, Objective, TopicKL

COUNTS, IMAGES = [2, 4], [1, 0, 1]  # each image's real regions, and each query's image


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch):
    monkeypatch.chdir(ROOT)


def build(attention, **changes):
    torch.manual_seed(0)
    values = {"decoder": "aoanet", "attention": attention, "width": 6, "word_width": 2, "dropout": 0}
    settings = model_settings(values | {"heads": 3, "topics": 4} | changes, PROJECT)
    return settings.class_named(attention)(settings).double().eval()


def attend(module):
    torch.manual_seed(1)
    queries, regions = 2 * torch.randn(3, 6).double(), 2 * torch.randn(2, 4, 6).double()
    mask = torch.arange(4) < torch.tensor(COUNTS)[:, None]
    active = ActiveCaptions(torch.tensor([3, 0, 2]), images=2, per_image=2)
    return queries, regions, module(queries, active, module.prepare(regions, mask))


@pytest.mark.parametrize(
    ("name", "literal"), [("TanhCLTA", "clta"), ("MultiHeadTanhCLTA", "multi-head-clta")]
)
@pytest.mark.parametrize("normalize", [False, True])
def test_without_a_tanh_it_is_the_literal_reading(name, literal, normalize):
    modules = [build(own, normalize=normalize) for own in (f"studies.clta_readings:{name}", literal)]
    torch.testing.assert_close(*(attend(module)[2] for module in modules))


@pytest.mark.parametrize("tanh_in_5", [False, True])
def test_with_a_tanh_it_equals_its_equations_and_w_hr_learns(tanh_in_5):
    module = build("studies.clta_readings:TanhCLTA", tanh_in_5=tanh_in_5, tanh_in_7=True)
    queries, regions, found = attend(module)
    for n, (h, image) in enumerate(zip(queries, IMAGES, strict=True)):
        v = regions[image, : COUNTS[image]]
        q = v @ module.w_sc[0] + h @ module.w_hc[0]
        q = q.tanh() @ module.w_q[0] if tanh_in_5 else q
        r = (v @ module.w_sr[0] + h @ module.w_hr[0]).tanh() @ module.w_r[0]
        alpha = (r.softmax(0) * q.softmax(1)).sum(1)
        padded = torch.nn.functional.pad(alpha, (0, 4 - len(v)))
        torch.testing.assert_close([part[n] for part in found], [alpha @ v, padded, q.softmax(1).mean(0)])
    assert torch.autograd.grad(found.vector.square().sum(), module.w_hr)[0].abs().max() > 1e-4


def test_the_reversed_term_replaces_the_written_one():
    decoder, prior = toy_decoder(("updown", "clta")), torch.tensor([[0.7, 0.1, 0.1, 0.1]])
    captions = replace(pack([[[3, 4, END]]]), topic_prior=prior)
    prediction = decoder.predict(decoder.encode(toy_images(toy_features([3]))), captions)
    term = import_class("studies.clta_readings:ReverseKL", LossTerm, PROJECT).cls()
    objective = Objective({"kl": (TopicKL(), 0.1), "reverse": (term, 0.1)})
    expected = 0.1 * (prior * (prior / prediction.topics.mean(0)).log()).sum()
    torch.testing.assert_close(objective(torch.zeros(()), prediction, captions, 0)["loss"], expected)


def test_the_baseline_of_the_study_has_as_many_trials_as_its_methods():
    sweeps = load_settings(config(ROOT / "config/flickr8k.yaml", ROOT / "studies/priors.yaml")).sweeps
    trials = {name: len(trials_of(name, sweep)) for name, sweep in sweeps.items()}
    # The first trial of `up-clta` is the winner of `attention`.
    assert trials["up"] == trials["attention"] + trials["up-clta"] - 1 + trials["up-clta-sae"]
