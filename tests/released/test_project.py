"""A project that commit 0a08727 initialised and trained must keep working, and its models must load.

`project.tar.xz` holds 40 drawn pictures, a tiny random backbone, three trained rows, the checkpoint of a
fourth that was stopped in its third epoch, and the captions that the three models then gave.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from configs import make, trained
from PIL import Image

import topicap
from topicap import bundle
from topicap.cli import main
from topicap.data.stored import read_split
from topicap.data.trained_on import read_trained_on
from topicap.io.files import read_csv
from topicap.models.sae import AutoEncoder
from topicap.models.stored import load_model
from topicap.pipeline.registry import make_plan
from topicap.pipeline.stages.captioner import add_captioner
from topicap.pipeline.stages.dataset import add_dataset
from topicap.pipeline.stages.vocabulary import add_vocabulary
from topicap.settings.files import read_configs
from topicap.settings.load import load_settings
from topicap.text.tokenizers import Vocabulary
from topicap.training.auto_encoding import clean_loss


@pytest.fixture
def project(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("project.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path / "project")
    # The scores' hash says that Java was there. Whether it works here does not matter.
    (java := tmp_path / "bin/java").parent.mkdir()
    java.write_text('#!/bin/sh\ntest "$1" = -version\n')
    java.chmod(0o755)
    monkeypatch.setenv("PATH", f"{java.parent}{os.pathsep}{os.environ['PATH']}")
    return Path()


def rules_run(*arguments):
    """With the project's own Snakefile, which `topicap init` wrote."""
    command = [sys.executable, "-m", "snakemake", "--cores", "1", *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
    return set(re.findall(r"rule (\w+):", done.stdout))


def assert_captions_as_released(project):
    for row, captions in json.loads((project / "captions-at-release.json").read_text()).items():
        model = topicap.load(project / "results/models" / row)
        assert model.caption(project / "photos" / name for name in captions) == list(captions.values())


def test_its_model_folders_give_the_same_captions(project):
    assert_captions_as_released(project)


def keep_the_earlier_auto_encoder(project):
    """Follow the changelog's upgrade step for a project that has trained rows with an auto-encoder."""
    path = project / "config/photos.yaml"
    path.write_text(path.read_text().replace("  sae:\n", "  sae:\n    reverse: false\n    tied: false\n"))


def test_it_extracts_and_trains_nothing_and_writes_the_same_results(project):
    keep_the_earlier_auto_encoder(project)
    tables = [project / "results" / name for name in ("table2.csv", "captions.csv", "comparisons.csv")]
    before = list(map(read_csv, tables))
    for table in tables:
        table.unlink()
    assert rules_run("--", *tables) <= {"dataset", "scores", "model", "table2", "summary"}
    for table, rows in zip(tables, before, strict=True):
        for now, then in zip(read_csv(table), rows, strict=True):
            assert set(then.pop("notes", "").split("; ")) <= set(now.get("notes", "").split("; "))
            assert then.items() <= now.items()
    for folder in (project / "results/models/aoanet-xe", *project.glob("results/earlier/*/models/aoanet-xe")):
        assert len(read_trained_on(folder)) == 24
    assert_captions_as_released(project)


def test_its_stopped_run_resumes_from_the_checkpoint(project):
    (checkpoint,) = project.glob("work/captioner/*/checkpoint.pt")
    assert rules_run("--", "results/models/updown-xe") == {"dataset", "captioner", "model"}
    log = project / f"work/logs/captioner/{checkpoint.parent.name}.log"
    assert "Resuming after 2 batches of epoch 3" in log.read_text()


def plan_with(overrides):
    files = [bundle.DEFAULT_CONFIG, "config/config.yaml", "config/photos.yaml"]
    return make_plan(load_settings(read_configs(*files, overrides)))


def test_its_auto_encoder_loads_and_has_the_validation_loss_that_it_had(project):
    (run,) = project.glob("work/sae/*")
    plan = plan_with({})
    vocabulary = Vocabulary.load(make(plan, add_vocabulary(plan)))
    images = read_split(make(plan, add_dataset(plan)), "val")
    sentences = [vocabulary.target(tokens, 30) for image in images for tokens in image.tokens]
    loss = clean_loss(load_model(run / "model", AutoEncoder, vocabulary), vocabulary, sentences)
    assert loss == pytest.approx(float(read_csv(run / "curve.csv")[-1]["val_loss"]), abs=1e-5)


def test_the_new_auto_encoder_changes_only_the_row_that_has_one(project):
    plan = plan_with({})
    kept = {row: add_captioner(plan, plan.row(row), 1).exists() for row in plan.settings.rows}
    assert kept == {"aoanet-xe": True, "updown-clta-sae-scst": False, "t-oe-att-xe": True}


def exchange_training_and_test(project):
    sheet, other = project / "photos/captions.csv", {"train": "test", "test": "train"}
    sheet.write_text(re.sub(r"(?m)(train|test)$", lambda split: other[split[0]], sheet.read_text()))


def test_its_models_are_not_scored_on_their_training_pictures(project):
    shutil.copytree(project / "results/models/aoanet-xe", project / "first")
    exchange_training_and_test(project)
    plan = plan_with({"models": {"tuned": {"like": "aoanet", "overrides": {"start_from": "./first"}}}})
    with pytest.raises(topicap.InputError, match="trained on 24 of the validation and test images"):
        add_captioner(plan, plan.row("tuned-xe"), 1)


def test_resized_copies_of_its_training_pictures_are_found_and_can_be_kept_in_training(project):
    shutil.copytree(project / "results/models/aoanet-xe", project / "first")
    Image.open(project / "photos/p2.png").resize((64, 64)).save(project / "photos/large.png")
    with (project / "photos/captions.csv").open("a") as sheet:
        sheet.write("large.png,A ball again.,test\n")
    tuned = {"models": {"tuned": {"like": "aoanet", "overrides": {"start_from": "./first"}}}}
    plan = plan_with(tuned)
    with pytest.raises(topicap.InputError, match=r"trained on 1 of .* \(large\.png\)"):
        add_captioner(plan, plan.row("tuned-xe"), 1)
    plan = plan_with(tuned | {"dataset": {"keep_in_training": ["first"]}})
    assert add_captioner(plan, plan.row("tuned-xe"), 1) in plan.runs


def test_another_split_is_announced_and_the_old_model_stays(project):
    (old,) = project.glob("work/captioner/own-aoanet-xe-*")
    weights = (old / "model/weights.safetensors").read_bytes()
    exchange_training_and_test(project)
    assert trained(plan_with({"recipes": {"aoanet": {"xe": {"epochs": 1}}}}), "aoanet-xe") != old
    said = (project / "work/jobs.log").read_text()
    assert "Models are trained anew, because 32 images are in another split than before" in said
    assert (old / "model/weights.safetensors").read_bytes() == weights


def test_the_commands_read_its_last_run(project, capsys):
    assert main(["runs"]) == 0 and "; 0 unused" in capsys.readouterr().out
    assert main(["table"]) == 0 and "450.26" in capsys.readouterr().out
