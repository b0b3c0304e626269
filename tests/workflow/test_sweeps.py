"""Patience, longer runs and sweeps, through the real workflow."""

import json
import shutil

import pytest
import torch
from coco_scenes import write_scenes
from configs import make, nested, snakemake, tiny_plan, trained

from topicap.cli import main
from topicap.io.files import read_csv
from topicap.pipeline.stages.features import add_features
from topicap.pipeline.stages.vocabulary import add_vocabulary
from topicap.training.curve import read_curve

BASE = {"dataset": {"path": "data"}, "rows": ["updown-xe"], "evaluation": {"metrics": ["cider"]}}
SWEEPS = {
    "recipes": {"aoanet": {"xe": {"clip_value": None}}},
    "sweeps": {
        "rate": {"row": "aoanet-xe", "settings": {"xe.learning_rate": [1e-9, 0.01, 1e30]}},
        "search": {"row": "fast-xe", "settings": {"beam": [1, 2]}},
    },
    "models": {"fast": {"winner_of": "rate"}, "chosen": {"winner_of": "search"}},
    "rows": ["chosen-xe"],
}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    write_scenes(folder / "data", {"train": 40, "val": 6, "test": 8}, seed=0)
    plan = tiny_plan(folder, BASE, nested("dataset.path", str(folder / "data")))
    make(plan, add_features(plan, "regions")), make(plan, add_vocabulary(plan))
    return folder


@pytest.fixture
def folder(prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "copy"))
    return tmp_path / "copy"


@pytest.mark.slow
def test_patience_stops_a_flat_run_and_two_more_epochs_equal_four_at_once(folder, prepared, tmp_path):
    def with_epochs(epochs):
        return nested("recipes.updown.xe", {"epochs": epochs, "sampling_every": 1, "decay_every": 1})

    flat = {"like": "updown", "overrides": {"xe": {"epochs": 50, "patience": 2, "learning_rate": 1e-12}}}
    targets = ["--", "results/models/updown-xe", "results/models/flat-xe"]
    snakemake(folder, BASE, with_epochs(2), {"models": {"flat": flat}}, args=targets)
    stopped, short = sorted(folder.glob("work/captioner/*"))
    assert [row["epoch"] for row in read_curve(stopped)] == [1, 2, 3]

    before = {path: path.read_bytes() for path in short.rglob("*") if path.is_file()}
    done = snakemake(folder, BASE, with_epochs(4), args=targets[:2])
    assert "Resuming after 8 batches of epoch 2" in done.stdout and "epoch 1," not in done.stdout
    assert before == {path: path.read_bytes() for path in before}
    elsewhere = shutil.copytree(prepared, tmp_path / "elsewhere")
    at_once = trained(
        tiny_plan(elsewhere, BASE, with_epochs(4), nested("dataset.path", str(elsewhere / "data")))
    )
    longer = folder / "work/captioner" / at_once.name
    assert (longer / "model/weights.safetensors").read_bytes() == (
        at_once / "model/weights.safetensors"
    ).read_bytes()
    last = [torch.load(run / "last.pt") for run in (longer, at_once)]
    for part in ("module", "optimiser"):
        torch.testing.assert_close(*(state[part].get("state", state[part]) for state in last), rtol=0, atol=0)


@pytest.mark.slow
def test_a_sweep_reads_no_test_caption_and_only_its_winner_is_tested(folder, capsys):
    done = snakemake(folder, BASE, SWEEPS, args=["--", "results/sweeps.csv", "results/sweeps.png"])
    assert done.jobs == [*["captioner"] * 3, *["summary"] * 2, *["sweep"] * 2, *["validation"] * 2]
    still, fast, diverged, *beams = trials = read_csv(folder / "results/sweeps.csv")
    assert fast["winner"] == "yes" and float(fast["val_cider"]) > float(still["val_cider"])
    assert diverged["val_cider"] == "" and "diverged at step" in diverged["notes"]
    assert beams[0]["val_cider"] == fast["val_cider"] and [trial["beam"] for trial in beams] == ["1", "2"]

    path = folder / "data/annotations/captions_val2014.json"
    annotations = json.loads(path.read_text())
    for annotation in annotations["annotations"]:
        annotation["caption"] += " Blorp." * (annotation["image_id"] > 46)
    path.write_text(json.dumps(annotations))
    done = snakemake(folder, BASE, SWEEPS, args=["--", "results/sweeps.csv", "results/table2.csv"])
    assert done.jobs == ["captions", "dataset", "model", "model", "scores", "table2"]
    assert read_csv(folder / "results/sweeps.csv") == trials
    (row,) = read_csv(folder / "results/table2.csv")
    assert (row["val_cider"], row["beam"]) == (
        fast["val_cider"],
        next(t["beam"] for t in beams if t["winner"]),
    )

    assert main(["runs"]) == 0
    said = {line.split()[0].rpartition("/")[2]: line for line in capsys.readouterr().out.splitlines() if line}
    assert f"cider {fast['val_cider']}" in said[fast["run"]] and said[fast["run"]].endswith(
        "xe.learning_rate=0.01"
    )
    assert "diverged" in said[diverged["run"]] and "this config" in said[still["run"]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"xe.lerning_rate": [0.1]}, "the nearest valid one is sweeps.bad.settings.xe.learning_rate"),
        ({"kl_weight": {"low": 1, "high": 1}}, "the range from 1 to 1 is empty"),
        (
            {"beam": list(range(1, 78)), "xe.epochs": list(range(1, 14))},
            "has 1,001 trials, and the most is 1,000",
        ),
    ],
)
def test_a_bad_sweep_stops_the_run_before_any_job(folder, settings, message):
    done = snakemake(
        folder, BASE, nested("sweeps.bad", {"row": "updown-xe", "settings": settings}), check=False
    )
    assert (
        done.returncode
        and message in done.stdout
        and not done.jobs
        and not (folder / "work/captioner").exists()
    )
