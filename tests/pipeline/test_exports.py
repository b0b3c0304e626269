"""What `results/` may hold: no training captions unless they are asked for, and no absolute path."""

import json
import shutil
from pathlib import Path

import pytest
import transformers
from configs import make, nested, result, tiny_plan
from tiny_base import write_tiny_base

import topicap
from topicap.data.scenes import write_scenes
from topicap.io.base_model import BASE_MODEL_VARIABLE
from topicap.io.errors import InputError
from topicap.io.files import read_csv
from topicap.io.shared_paths import run_path, shorten_path, shorten_paths_in_message
from topicap.pipeline.results import add_result
from topicap.pipeline.results.closing import closing_words
from topicap.pipeline.results.models import exported_by_default
from topicap.pipeline.stages.backbone import add_backbone

NEIGHBOURS = {
    "models": {
        "three": {"like": "nearest", "overrides": {"model": {"neighbours": 3}}},
        "joined": {"ensemble": ["nearest", "three"]},
    }
}
ONE_EPOCH = {"xe": {"epochs": 1}}

pytestmark = pytest.mark.usefixtures("without_java")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("exports")


@pytest.mark.parametrize(
    ("rows", "exported"),
    [(["nearest", "aoanet-xe", "joined"], ["aoanet-xe", "best"]), (["nearest", "three", "joined"], [])],
)
def test_no_model_that_holds_training_captions_comes_with_the_table(home, rows, exported):
    assert exported_by_default(tiny_plan(home, NEIGHBOURS, {"rows": rows})) == exported


def test_nearest_is_not_exported_as_best_even_if_it_scores_highest(home):
    untaught = nested("recipes.aoanet.xe", {"epochs": 1, "learning_rate": 1e-6})
    plan = tiny_plan(home, NEIGHBOURS, untaught, {"rows": ["nearest", "joined", "aoanet-xe"]})
    *copying, trained = (float(row["val_cider"]) for row in read_csv(result(plan, "table2.csv")))
    assert min(copying) > trained
    assert json.loads((result(plan, "models/best") / "row.json").read_text())["row"] == "aoanet-xe"
    assert "best model on validation is <strong>AoANet<" in result(plan, "report.html").read_text()


def test_with_nearest_alone_there_is_a_table_and_a_report_but_no_best_model(home):
    plan = tiny_plan(home, {"rows": ["nearest"]})
    assert len(read_csv(result(plan, "table2.csv"))) == 1
    assert "There is no best model" in result(plan, "report.html").read_text()
    said = closing_words(plan, has_report=True)
    assert "There is no best model" in said and "models/best" not in said
    with pytest.raises(InputError, match=r"no best model.*models/nearest by name"):
        add_result(plan, "models/best")


@pytest.mark.parametrize(
    ("setting", "shortened"),
    [
        ("/data/my models/source/", "source"),
        ("~/source", "source"),
        ("~ann/source", "source"),
        ("pretrained:/models/base", "pretrained:base"),
        ("huggingface:facebook/dinov2-small", "huggingface:facebook/dinov2-small"),
        ("models/source", "models/source"),
        ("https://example.org/a", "https://example.org/a"),
    ],
)
def test_only_an_absolute_path_is_shortened(setting, shortened):
    assert shorten_path(setting) == shortened


def test_messages_and_run_folders_are_shortened():
    message = "The last good checkpoint is /big disk/work/run/checkpoint.pt. Try this and/or that."
    assert (
        shorten_paths_in_message(message)
        == "The last good checkpoint is checkpoint.pt. Try this and/or that."
    )
    assert run_path(Path("/scratch/ann/work/captions/a-1")) == "work/captions/a-1"
    assert run_path(Path("runs/work/captions/a-1")) == "runs/work/captions/a-1"


def write_tiny_backbone(folder):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    transformers.ResNetModel(config).save_pretrained(folder)
    transformers.ConvNextImageProcessor(size={"shortest_edge": 32}).save_pretrained(folder)


def test_no_result_holds_an_absolute_path_and_the_models_still_load(tmp_path, monkeypatch):
    secret = tmp_path / "secret-folder"
    monkeypatch.setenv("HOME", str(secret))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_scenes(secret / "data", {"train": 8, "val": 3, "test": 3}, seed=0)
    write_tiny_base(secret / "base")
    write_tiny_backbone(secret / "network")
    (secret / "more.txt").write_text("A zebra grazes.\n")
    grid = {"weights": "pretrained", "image_size": 32, "grid": 2}
    settings = {
        "dataset": {"path": str(secret / "data")},
        "work_dir": "~/work",
        "priors": {"extra_captions": "~/more.txt", "sae": {"epochs": 1}},
        "features": {
            "regions": grid | {"backbone": f"huggingface:{secret / 'network'}"},
            "resnet": grid | {"backbone": "huggingface:tiny", "weights": "~/network"},
            "pretrained": {"backbone": "pretrained:~/base"},
        },
        "recipes": dict.fromkeys(["updown", "guided", "pretrained"], ONE_EPOCH),
    }
    first = tiny_plan(secret, settings)
    source = shutil.copytree(result(first, "models/updown-xe"), secret / "source")
    plan = tiny_plan(
        secret,
        settings,
        {
            "models": {
                "started": {"like": "updown", "overrides": {"start_from": str(source)}},
                "mixed": {"ensemble": ["topic-xe", "updown-clta-sae-xe"]},
                "tuned": {"ensemble": ["pretrained", "pretrained-zero"]},
            },
            "rows": ["started-xe", "updown-clta-sae-xe", "mixed", "pretrained", "tuned"],
            "comparisons": [["started-xe", "mixed"]],
            "sweeps": {"starts": {"row": "updown-xe", "settings": {"start_from": [None, str(source)]}}},
        },
    )
    tables = ["table2.csv", "comparisons.csv", "captions.csv", "sweeps.csv", "report.html"]
    tables += ["prior/table1.csv", "guided/table3.csv", "diagnostics/auto_encoders.csv"]
    for name in [*tables, *(f"models/{row}" for row in exported_by_default(plan))]:
        result(plan, name)

    results = plan.settings.results_dir
    files = [path for path in results.rglob("*") if path.is_file()]
    assert len(files) > 40
    marks = (b"secret-folder", b"~/base", b"~/network", b"~/work", b"~/more")
    assert [path for path in files if any(mark in path.read_bytes() for mark in marks)] == []
    assert "secret-folder" in (make(plan, add_backbone(plan, "pretrained")) / "base.json").read_text()

    photo = next((secret / "data/test").iterdir())
    captions = {row: topicap.load(results / "models" / row).caption(photo) for row in ("mixed", "tuned")}
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another machine"))
    with pytest.raises(InputError, match=f"another machine. Set {BASE_MODEL_VARIABLE}"):
        topicap.load(results / "models/tuned")
    monkeypatch.setenv(BASE_MODEL_VARIABLE, str(secret / "base"))
    assert topicap.load(results / "models/tuned").caption(photo) == captions["tuned"]
