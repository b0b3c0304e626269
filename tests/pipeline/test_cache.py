"""A missing or cut file under `work/` is made again, whichever file of whichever stage it is."""

import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest
from configs import make, nested, result, tiny_plan, trained

from topicap.features import store as feature_store
from topicap.io.errors import InputError
from topicap.pipeline import cache
from topicap.pipeline.results import add_result
from topicap.pipeline.stages.features import add_features
from topicap.pipeline.stages.scores import add_scores

SMALL = {"recipes": {recipe: {"xe": {"epochs": 1}} for recipe in ("updown", "guided")}}
ROWS = ("updown-clta-sae-xe", "t-oe-att-xe")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    plan = tiny_plan(folder := tmp_path_factory.mktemp("cache"), SMALL)
    for row in ROWS:
        make(plan, add_scores(plan, plan.row(row), 1))
    return folder / "work"


@pytest.fixture
def plan(finished, tmp_path):
    shutil.copytree(finished, tmp_path / "work")
    plan = tiny_plan(tmp_path, SMALL)
    for row in ROWS:
        add_scores(plan, plan.row(row), 1)
    return plan


def as_released(plan):
    """Leave out the sizes, ids and training pictures, which the earliest stored runs lack."""
    for pictures in list(plan.settings.work_dir.rglob("trained_on.parquet")):
        pictures.unlink()
    for record in plan.settings.work_dir.glob("*/*/finished.json"):
        stored = json.loads(record.read_text())
        record.write_text(json.dumps({key: stored[key] for key in ("format", "seconds", "versions")}))


@pytest.mark.parametrize("released", [False, True], ids=["with sizes", "as released"])
def test_every_file_that_a_job_writes_is_missed_when_it_is_gone_or_cut(plan, released):
    if released:
        as_released(plan)
    for folder, run in plan.runs.items():
        files = [path for path in folder.rglob("*") if path.is_file()]
        spare = (
            cache.SETTINGS,
            cache.MARKER,
            cache.LOCK,
            "last.pt",
            "val_captions.json",
        )  # a run does without
        files = [path for path in files if path.name not in spare and path.parent.name != "tensorboard"]
        for path in [p for p in files if p.suffix != ".jpg"] + [p for p in files if p.suffix == ".jpg"][:1]:
            assert plan.is_finished(folder)
            whole = path.read_bytes()
            for cut in (whole[:-3], b""):
                path.write_bytes(cut)
                assert not plan.is_finished(folder), path
            path.unlink()
            assert not plan.is_finished(folder) or (released and run.stage.rule == "scenes"), path
            path.write_bytes(whole)


def test_a_store_extracts_only_what_it_has_lost(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(feature_store, "SHARD_BYTES", 1)
    plan = tiny_plan(tmp_path)
    first, second, *_ = sorted(make(plan, add_features(plan, "regions")).glob("*.arrow"))
    first.unlink()
    second.write_bytes(second.read_bytes()[:100])
    make(plan, add_features(plan, "regions"))
    assert "Extracting 2 images; 52 are in the store" in capsys.readouterr().err


def test_a_model_that_is_trained_again_is_decoded_and_scored_again(plan):
    scores = add_scores(plan, plan.row(ROWS[0]), 1)
    as_released(plan)
    shutil.rmtree(trained(plan, ROWS[0]))
    trained(plan, ROWS[0])
    assert [run.stage.rule for run in plan.unfinished([scores])] == ["scores", "captions"]
    assert plan.is_finished(make(plan, scores))


@pytest.mark.parametrize("lost", ["finished.json", "curve.csv", "model/model.json"])
def test_what_is_left_of_a_damaged_training_run_is_set_aside(plan, lost):
    folder = trained(plan, ROWS[0])
    weights = (folder / "model/weights.safetensors").stat().st_ino
    (folder / lost).unlink()
    assert plan.is_finished(trained(plan, ROWS[0]))
    (aside,) = plan.settings.work_dir.glob(f"damaged/captioner/{folder.name}-*")
    assert (aside / "model/weights.safetensors").stat().st_ino == weights and (
        aside / "settings.json"
    ).exists()


@pytest.mark.parametrize("cut", ["checkpoint.pt", "model/weights.safetensors"])
def test_a_stopped_run_with_a_cut_file_starts_again(plan, monkeypatch, capsys, cut):
    plan = tiny_plan(plan.settings.work_dir.parent, nested("recipes.updown.xe.epochs", 2))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(cache, "finish", Mock(side_effect=KeyboardInterrupt))
        trained(plan)
    (checkpoint,) = plan.settings.work_dir.glob("captioner/*/checkpoint.pt")
    path = checkpoint.parent / cut
    path.write_bytes(path.read_bytes()[:500])
    assert plan.is_finished(trained(plan))
    assert "Resuming" not in (said := capsys.readouterr().err) and "Training starts over" in said


def test_a_model_whose_weights_are_cut_after_planning_is_not_exported(plan):
    export = add_result(plan, f"models/{ROWS[0]}")
    (result(plan, f"models/{ROWS[0]}") / "weights.safetensors").write_bytes(b"")  # a hard link into work/
    with pytest.raises(InputError, match=r"weights\.safetensors is missing or truncated"):
        export.writer(Path(plan.settings.results_dir, "again"))
