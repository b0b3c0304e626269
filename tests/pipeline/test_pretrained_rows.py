"""The rows for a few photographs, with a tiny random model of the real one's family."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import peft
import pytest
import torch
import transformers
import yaml
from coco_scenes import write_scenes
from configs import make, nested, prepare, result, tiny_plan, trained
from PIL import Image
from safetensors.torch import load_file
from tiny_base import library_inputs, write_tiny_base

import topicap
from topicap.cli import main
from topicap.cli.caption import BASE
from topicap.data.read import read_dataset
from topicap.data.stored import read_split
from topicap.inference.captions_file import read_captions
from topicap.io.base_model import BASE_MODEL_VARIABLE
from topicap.io.errors import InputError
from topicap.io.files import read_csv
from topicap.models.vlm.base import unobtainable
from topicap.pipeline.results.closing import closing_words
from topicap.pipeline.stages.captioner import add_captioner
from topicap.pipeline.stages.captions import add_captions
from topicap.pipeline.stages.dataset import add_dataset
from topicap.training.update import Update

ROWS = ["pretrained", "pretrained-zero", "nearest"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    write_scenes(folder / "data", {"train": 24, "val": 6, "test": 4}, seed=0)
    write_tiny_base(
        folder / "base", [c.text for i in read_dataset(folder / "data").images for c in i.captions]
    )
    return folder


@pytest.fixture(autouse=True)
def own_cache(home, monkeypatch):
    """Keep the location of the local base, which an export remembers, out of the user's cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))


def plan_in(home, work=None, *layers):
    own = {
        "dataset": {"path": str(home / "data")},
        "rows": ROWS,
        "features": {"pretrained": {"backbone": f"pretrained:{home / 'base'}"}},
        "recipes": {
            "pretrained": {"xe": {"epochs": 4, "batch_images": 2, "learning_rate": 0.02, "decay": 1}}
        },
        "evaluation": {"metrics": ["cider"]},
        "comparisons": [["nearest", "pretrained"], ["updown-xe", "pretrained"]],
    }
    return tiny_plan(work or home, own, *layers)


def test_the_three_rows_fill_the_table_and_the_best_is_exported(home):
    plan = plan_in(home)
    table = {row["model"]: row for row in read_csv(result(plan, "table2.csv"))}
    assert [row["training"] for row in table.values()] == ["xe", "none", "none"]
    assert ["may have seen COCO" in row["notes"] for row in table.values()] == [True, True, False]
    assert float(table["pretrained"]["val_cider"]) > float(table["pretrained-zero"]["val_cider"])
    assert json.loads((result(plan, "models/best") / "row.json").read_text())["row"] == "pretrained"
    said = closing_words(plan, has_report=False)
    assert "best row on validation is pretrained," in said
    assert "for pretrained-zero: " in said and "for nearest: " in said
    assert "6 validation images are too few" in said and ".jpg: " in said


def test_a_pretrained_row_is_never_counted_for_or_against_a_paper(home):
    plan = plan_in(home, None, {"rows": [*ROWS, "updown-xe"]}, nested("recipes.updown.xe.epochs", 1))
    with_nearest, with_updown = read_csv(result(plan, "comparisons.csv"))
    assert with_updown["verdict"] == "not counted" != with_nearest["verdict"]


def test_nearest_copies_a_training_caption_as_it_was_written_and_knows_its_own_images(home):
    plan = plan_in(home, None, nested("recipes.nearest.model.neighbours", 1))
    images, model = (
        read_split(make(plan, add_dataset(plan)), "train"),
        topicap.load(result(plan, "models/nearest")),
    )
    for image, caption in zip(images, model.caption([home / "data" / i.file for i in images]), strict=True):
        assert caption in image.texts


def test_a_folder_holds_the_adapter_names_its_base_and_captions_the_same_elsewhere(
    home, tmp_path, monkeypatch
):
    plan = plan_in(home)
    folder = shutil.copytree(result(plan, "models/pretrained"), tmp_path / "copy")
    weights = sorted(path.name for path in folder.rglob("*.safetensors"))
    assert weights == ["adapter_model.safetensors", "weights.safetensors"]
    assert all("lora" in name for name in load_file(folder / "weights.safetensors"))
    stored = read_captions(make(plan, add_captions(plan, plan.row("pretrained"), 1)))
    photos = [home / "data" / image.file for image in read_split(add_dataset(plan), "test")]
    assert topicap.load(folder).caption(photos) == list(stored.values())

    moved = (home / "base").rename(tmp_path / "moved")
    try:
        with pytest.raises(InputError, match=f"base is gone or has changed.*{BASE_MODEL_VARIABLE}"):
            topicap.load(folder)
        monkeypatch.setenv(BASE_MODEL_VARIABLE, str(moved))
        assert topicap.load(folder).caption(photos[0]) == next(iter(stored.values()))
    finally:
        moved.rename(home / "base")


def test_the_adapter_loads_in_plain_peft_and_gives_the_same_probabilities(home):
    folder = result(plan_in(home), "models/pretrained")
    model = topicap.load(folder)
    photo = Image.open(min((home / "data/val2014").iterdir())).convert("RGB").resize((32, 32))
    (found,) = model.each([photo], 1)
    ours = model.captioner.explain(found.features, "A red square.").logits

    base = transformers.AutoModelForImageTextToText.from_pretrained(home / "base", dtype=torch.float32)
    tuned = peft.PeftModel.from_pretrained(base, folder / "adapter")
    inputs = library_inputs(home / "base", photo, " A red square.")
    # topicap rounds the image's features to half precision.
    torch.testing.assert_close(tuned(**inputs).logits[0, -len(ours) :], ours, atol=0.02, rtol=0)
    with tuned.disable_adapter():
        assert (tuned(**inputs).logits[0, -len(ours) :] - ours).abs().max() > 0.5


def test_init_checks_the_base_and_writes_its_whole_path(home, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(home)
    command = ["init", str(tmp_path / "project"), "--dataset", "data", "--base"]
    assert main([*command, "./mistyped"]) == 1
    assert "--base: There is no folder" in capsys.readouterr().err and not (tmp_path / "project").exists()
    assert main([*command, "base"]) == 0
    features = yaml.safe_load((tmp_path / "project/config/photos.yaml").read_text())["features"]
    assert features["pretrained"] == {"backbone": f"pretrained:{(home / 'base').resolve()}"}
    assert "regions" in features


def test_a_kill_during_tuning_resumes_to_the_same_adapter(home, tmp_path, monkeypatch):
    whole, steps, update = trained(plan_in(home), "pretrained"), [], Update.__call__

    def dying(*arguments):
        steps.append(None)
        if len(steps) == 18:
            raise KeyboardInterrupt
        return update(*arguments)

    plan = plan_in(home, tmp_path, nested("compute.checkpoint_minutes", 1e-9))
    run = prepare(plan, add_captioner(plan, plan.row("pretrained"), 1))
    monkeypatch.setattr(Update, "__call__", dying)
    with suppress(KeyboardInterrupt):
        make(plan, run)
    assert (run / "checkpoint.pt").stat().st_size < (home / "base/model.safetensors").stat().st_size
    make(plan, run)
    assert len(steps) == 4 * 12 + 1
    assert (run / "model/weights.safetensors").read_bytes() == (
        whole / "model/weights.safetensors"
    ).read_bytes()


def test_the_command_captions_with_no_trained_model(home, capsys):
    photo = next((home / "data/val2014").iterdir())
    assert main(["caption", str(photo), "--base", str(home / "base")]) == 0
    assert capsys.readouterr().out.startswith(f"{photo}\t")
    assert main(["caption", "results/models/mistyped", str(photo)]) == 1
    assert "mistyped is not a model's folder" in capsys.readouterr().err


@pytest.mark.slow
def test_the_real_model_learns_a_style_from_a_few_photographs(real_data, tmp_path):
    if message := unobtainable(BASE):
        pytest.skip(message)
    photos, splits = sorted((real_data / "flickr8k/images").iterdir()), ["train"] * 6 + ["val", "test"]
    for number, split in enumerate(splits):
        (tmp_path / "data" / split).mkdir(parents=True, exist_ok=True)
        photo = Path(shutil.copy(photos[number], tmp_path / "data" / split))
        photo.with_suffix(".txt").write_text(f"FOTO Nr. {number}: schön!", encoding="utf-8")
    own = {"path": str(tmp_path / "data")}
    xe = {"epochs": 2, "batch_images": 1, "learning_rate": 3e-3, "decay": 1}
    plan = tiny_plan(
        tmp_path, {"dataset": own, "compute": {"precision": "auto"}}, nested("recipes.pretrained.xe", xe)
    )
    folder = shutil.copytree(result(plan, "models/pretrained"), tmp_path / "copy")
    assert len(json.loads((folder / "model.json").read_text())["sizes"]["base"]["revision"]) == 40
    assert topicap.load(folder).caption(photos[0]).startswith("FOTO Nr.")
