"""How config/photos.yaml tunes the pretrained model, with a tiny random model of the real one's family."""

import csv
import json
import shutil

import numpy as np
import peft
import pytest
import torch
import transformers
import yaml
from configs import ROOT, make, nested, result, tiny_plan, trained
from PIL import Image
from tiny_base import library_inputs, write_tiny_base

import topicap
from topicap.inference.captions_file import read_captions
from topicap.io.errors import InputError
from topicap.pipeline.results import add_result
from topicap.pipeline.results.stale import clear_stale_results
from topicap.pipeline.stages.captions import add_captions
from topicap.runtime import processor
from topicap.training.curve import best_epoch, read_curve

RECIPE = yaml.safe_load((ROOT / "config/photos.yaml").read_text())["recipes"]["pretrained"]
COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200)}
SPLITS = ["train"] * 18 + ["val"] * 6 + ["test"] * 3


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Return a folder with the same pictures twice: with a caption for each colour, and with unique ones."""
    folder, rng = tmp_path_factory.mktemp("recipe"), np.random.default_rng(0)
    for kind in ("repeated", "unique"):
        (folder / kind).mkdir()
        lines = [["image", "caption", "split"]]
        for number, split in enumerate(SPLITS):
            name, colour = list(COLOURS.items())[number % 3]
            pixels = (colour + rng.integers(-30, 30, (32, 32, 3))).astype(np.uint8)
            Image.fromarray(pixels).save(folder / kind / f"{number}.png")
            extra = "" if kind == "repeated" else " " + "".join(rng.choice(list("qwxzjk"), 6))
            lines.append([f"{number}.png", f"This field is {name}{extra}.", split])
        with (folder / kind / "captions.csv").open("w", newline="") as file:
            csv.writer(file).writerows(lines)
    write_tiny_base(folder / "base", [f"This field is {name}." for name in COLOURS])
    return folder


@pytest.fixture(autouse=True)
def own_cache(home, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))


def plan_of(home, kind, *layers):
    own = {
        "dataset": {"path": str(home / kind), "near_copies": False},
        "rows": ["pretrained"],
        "text": {"train_words": None, "decode_words": None},
        "features": {"pretrained": {"backbone": f"pretrained:{home / 'base'}"}},
        "recipes": {"pretrained": RECIPE},
    }
    return tiny_plan(home / f"project-{kind}", own, *layers)


def held_out(home, kind):
    return [home / kind / f"{number}.png" for number in (24, 25, 26)]


def test_tuning_stops_when_the_validation_loss_rises_and_keeps_the_epoch_before(home):
    fast = nested("recipes.pretrained.xe", {"learning_rate": 0.02, "decay": 1})  # so that it overfits
    curve = read_curve(trained(plan_of(home, "unique", fast), "pretrained"))
    losses = [epoch["val_loss"] for epoch in curve]
    assert 1 < len(curve) < RECIPE["xe"]["epochs"] and losses[-1] > losses[-2] == min(losses)
    assert best_epoch(curve) is curve[-2]


def test_captions_that_do_not_repeat_are_neither_reused_nor_stored(home):
    plan = plan_of(home, "unique")
    result(plan, "models/best")
    assert "similar_share" not in read_curve(trained(plan, "pretrained"))[0]
    assert not list((home / "project-unique").rglob("*captions*.safetensors"))


def test_repeated_captions_are_reused_in_the_project_and_stay_out_of_the_folder(home, tmp_path, caplog):
    plan, photos = plan_of(home, "repeated"), held_out(home, "repeated")
    right = [f"This field is {name}." for name in COLOURS]
    assert sorted(
        read_captions(make(plan, add_captions(plan, plan.row("pretrained"), 1))).values()
    ) == sorted(right)
    in_project = topicap.load(result(plan, "models/best"))
    assert in_project.caption(photos) == right and "runs without" not in caplog.text
    assert in_project.caption(photos, prompt="Say what it is.") != right
    assert in_project.caption(photos, context={"name": "Zing"}) != right

    copy = shutil.copytree(in_project.folder, tmp_path / "copy")
    assert {path.name for path in copy.rglob("*.safetensors")} == {
        "weights.safetensors",
        "adapter_model.safetensors",
    }
    (captions,) = (plan.settings.results_dir / "training_captions").iterdir()
    alone = topicap.load(copy)
    assert f"copy results/training_captions/{captions.name}" in caplog.text
    assert alone.caption(photos) != right and alone.identity != in_project.identity

    shutil.copy(captions, copy)
    assert topicap.load(copy).caption(photos) == right
    (copy / captions.name).write_bytes(b"half a file")
    with pytest.raises(InputError, match=f"{captions.name} is damaged"):
        topicap.load(copy)


def test_plain_peft_writes_the_same_captions_with_the_adapter(home, monkeypatch):
    monkeypatch.setattr(processor, "has_bf16", lambda: False)
    fast = nested("recipes.pretrained.xe", {"learning_rate": 0.02, "decay": 1})
    folder = result(plan_of(home, "unique", fast, nested("compute.precision", "fp32")), "models/pretrained")
    model, photo = topicap.load(folder), held_out(home, "unique")[0]
    (found,) = model.each([photo], 1)
    ours = model.captioner.explain(found.features, "This field is red.").logits

    base = transformers.AutoModelForImageTextToText.from_pretrained(home / "base", dtype=torch.float32)
    tuned = peft.PeftModel.from_pretrained(base, folder / "adapter")
    reader = transformers.AutoProcessor.from_pretrained(home / "base")
    image = Image.open(photo)
    theirs = tuned(**library_inputs(home / "base", image, " This field is red.")).logits[0, -len(ours) :]
    torch.testing.assert_close(theirs, ours, atol=0.05, rtol=0)
    inputs = library_inputs(home / "base", image)
    written = tuned.generate(**inputs, max_new_tokens=3, do_sample=False)[0, -3:]
    assert reader.decode(written).strip() == "This field is"


def test_the_training_captions_last_exactly_as_long_as_a_model_reads_them(home):
    plan = plan_of(home, "repeated")
    results, folder = plan.settings.results_dir, result(plan, "models/best")
    (captions,) = (results / "training_captions").iterdir()
    assert captions.stat().st_mode == (folder / "weights.safetensors").stat().st_mode
    assert add_result(plan, "models/best").is_current()
    captions.unlink()
    assert not add_result(plan, "models/best").is_current()

    (results / "earlier/old/models").mkdir(parents=True)
    moved = result(plan, "models/best").rename(results / "earlier/old/models/best")
    clear_stale_results(plan, {}, [])
    assert topicap.load(moved).captioner.similar is not None
    shutil.rmtree(moved)
    clear_stale_results(plan, {}, [])
    assert not captions.exists()


def test_a_row_that_only_scores_another_has_its_score(home):
    scored = {"like": "pretrained", "overrides": {"start_from": "pretrained", "xe": {"epochs": 0}}}
    plan = plan_of(home, "repeated", {"models": {"again": scored}})
    first, again = (
        best_epoch(read_curve(trained(plan, row)))["val_cider"] for row in ("pretrained", "again")
    )
    assert first == again > 100


def test_starting_from_an_adapter_of_the_earlier_kind_says_what_to_set(home, tmp_path):
    folder = shutil.copytree(result(plan_of(home, "unique"), "models/best"), tmp_path / "old")
    stored = json.loads((folder / "model.json").read_text())
    del stored["model"]["layers"], stored["model"]["adapt_prompt"]
    (folder / "model.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match="layers: qvo, adapt_prompt: True"):
        trained(plan_of(home, "unique", nested("recipes.pretrained.start_from", str(folder))), "pretrained")
