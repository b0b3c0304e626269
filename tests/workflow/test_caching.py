"""The caching promises and the table, through the real workflow, starting from one finished run."""

import csv
import json
import os
import shutil
from pathlib import Path

import pytest
from coco_scenes import write_scenes
from configs import BASELINES, nested, snakemake

from topicap.pipeline.config_history import read_records

BASE = {"dataset": {"path": "data"}, "rows": BASELINES}
VIEW = ["model", "model", "table2"]  # a changed row's model, the best model and the table


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    write_scenes(folder / "data", {"train": 40, "val": 6, "test": 8}, seed=0)
    snakemake(folder, BASE, args=["--resources", "gpu=1", "--", "results/table2.csv"])
    return folder


@pytest.fixture
def folder(first_run, tmp_path):
    return shutil.copytree(first_run, tmp_path / "copy")


def table(folder, name="results/table2.csv"):
    return list(csv.DictReader((folder / name).read_text().splitlines()))


def weights(work):
    """Every trained model, with the time at which it was written."""
    found = {
        path.relative_to(work): path.stat().st_mtime_ns
        for path in work.glob("captioner/*/model/*.safetensors")
    }
    assert found
    return found


def test_the_table(first_run):
    updown, aoanet = table(first_run)
    assert ",".join(updown) == (
        "paper,model,training,dataset,features,seeds,val_cider,best_epoch,cider,cider_low,cider_high,cider_sd,"
        "published_cider,bleu1,bleu2,bleu3,bleu4,meteor,rouge_l,spice,words,beam,notes,run"
    )
    assert list(aoanet.values())[:6] == [
        "prior",
        "aoanet",
        "xe",
        "synthetic",
        "untrained resnet18 64px 2x2 grid",
        "1",
    ]
    assert float(updown["cider_low"]) < float(updown["cider"]) < float(updown["cider_high"])
    assert updown["meteor"] == updown["published_cider"] == "" and "synthetic" in updown["notes"]
    results = json.loads((first_run / updown["run"] / "test_captions.json").read_text())
    assert [result["image_id"] for result in results] == list(range(47, 55))
    assert float(updown["words"]) == pytest.approx(
        sum(len(r["caption"].split()) for r in results) / 8, abs=0.01
    )
    curve = table(next(first_run.glob("work/captioner/*aoanet*")), "curve.csv")
    best = max(curve, key=lambda epoch: float(epoch["val_cider"]))
    assert (aoanet["val_cider"], aoanet["best_epoch"], aoanet["beam"]) == (
        f"{float(best['val_cider']):.2f}",
        best["epoch"],
        "2",
    )
    assert ("was its last" in aoanet["notes"]) == (best is curve[-1])


def test_beam_size_reruns_no_training_and_going_back_reruns_nothing(folder):
    before = table(folder)
    assert snakemake(folder, BASE).jobs == []
    assert snakemake(folder, BASE, nested("recipes.updown.beam", 1)).jobs == sorted(
        ["captions", "scores", *VIEW]
    )
    assert table(folder)[0]["run"] != before[0]["run"]
    shutil.rmtree(folder / ".snakemake")  # Snakemake's own record of what it ran
    assert snakemake(folder, BASE).jobs == VIEW
    assert table(folder) == before


@pytest.mark.slow
def test_a_training_setting_retrains_its_row_alone_and_keeps_the_old_model(folder):
    before, models = table(folder), weights(folder / "work")
    changed = snakemake(folder, BASE, nested("recipes.aoanet.xe.learning_rate", 0.001))
    assert changed.jobs == sorted(["captioner", "captions", "scores", *VIEW])
    assert table(folder)[0] == before[0] and models.items() < weights(folder / "work").items()
    assert snakemake(folder, BASE).jobs == VIEW
    assert table(folder) == before


@pytest.mark.slow
def test_a_caption_edit_extracts_no_features(folder):
    path = folder / "data/annotations/captions_train2014.json"
    path.write_text(path.read_text().replace("resting", "sitting"))
    jobs = snakemake(folder, BASE, {"rows": ["updown-xe"]}).jobs
    assert jobs == ["captioner", "captions", "dataset", "model", "model", "scores", "table2", "vocabulary"]


def test_device_and_threads_rerun_nothing(folder):
    assert (
        snakemake(folder, BASE, {"compute": {"device": "auto", "threads": 2, "precision": "bf16"}}).jobs == []
    )


def test_a_run_with_nothing_to_do_is_recorded_and_clears_stale_results_but_a_dry_run_is_not(folder):
    snakemake(folder, BASE, args=["--", "results/table2.md"])
    before = set((folder / "results").rglob("*"))
    fewer_rows = ["--config", "rows=[updown-xe]", "--", "results/models/updown-xe"]
    snakemake(folder, BASE, args=["--dry-run", *fewer_rows])
    assert set((folder / "results").rglob("*")) == before and len(read_records(folder / "work")) == 1

    assert "Nothing to be done" in snakemake(folder, BASE, args=fewer_rows).stdout
    assert [path.name for path in (folder / "results").glob("[!.]*")] == ["models"]
    assert [path.name for path in (folder / "results/models").iterdir()] == ["updown-xe"]
    assert [record.finished for record in read_records(folder / "work")] == [True, True]


def test_rows_with_the_same_settings_share_a_run(folder):
    twin = {
        "models": {"twin": {"recipe": "updown", "overrides": {"beam": 5}}},
        "rows": ["updown-xe", "twin-xe"],
    }
    assert snakemake(folder, BASE, twin).jobs == VIEW
    first, second = table(folder)
    assert (second["model"], second["run"]) == ("twin", first["run"])


def test_touched_and_moved_folders_retrain_nothing(folder):
    models = weights(folder / "work")
    for path in [
        *(folder / "data").rglob("*"),
        *folder.glob("work/features/*/done"),
        *folder.glob("work/dataset/*/done"),
    ]:
        os.utime(path)
    (folder / "data").rename(folder / "my photos")
    (folder / "work").rename(folder / "big disk")
    assert snakemake(
        folder, BASE, {"dataset": {"path": "my photos"}, "work_dir": str(folder / "big disk")}
    ).jobs == ["model", *VIEW]
    assert weights(folder / "big disk") == models
    assert Path(folder, table(folder)[0]["run"], "test_captions.json").is_file()


@pytest.mark.slow
def test_forcing_every_job_destroys_and_retrains_nothing(folder):
    before, models = table(folder), weights(folder / "work")
    assert snakemake(folder, BASE, args=["--forceall"]).jobs.count("captioner") == 2
    assert weights(folder / "work") == models and table(folder) == before


def test_another_dataset_sets_the_old_results_aside(folder):
    before = table(folder)
    (folder / "results/notes.txt").write_text("mine")
    snakemake(folder, {"rows": ["updown-xe"], "dataset": {"seed": 9}}, args=["--until", "scenes"])
    (earlier,) = (folder / "results/earlier").iterdir()
    assert table(earlier, "table2.csv") == before and (earlier / "models/updown-xe/model.json").is_file()
    assert not (folder / "results/table2.csv").exists() and (folder / "results/notes.txt").exists()


@pytest.mark.slow
def test_another_test_image_retrains_nothing_and_leaves_whole_results(folder):
    with (folder / "data/val2014/COCO_val2014_000000000050.jpg").open("ab") as image:
        image.write(b"\0")
    jobs = snakemake(folder, BASE, {"rows": ["updown-xe"]}).jobs
    assert jobs == ["captions", "dataset", "features", "model", "model", "scores", "table2"]
    assert len(table(folder)) == 1 and (folder / "results/models/updown-xe/model.json").is_file()


@pytest.mark.slow
def test_new_targets_can_join_a_finished_table(folder):
    targets = ["--", "results/prior/topics2.csv", "results/prior/topics3.csv", "results/table2.csv"]
    assert snakemake(folder, BASE, args=targets).jobs == ["caption_topics"] * 2 + ["paper_result"] * 2


@pytest.mark.slow
def test_with_no_java_the_table_is_scored_with_a_note(folder):
    before = table(folder)
    stub = folder / "bin/java"
    stub.parent.mkdir()
    stub.write_text("#!/bin/sh\nexit 1\n")
    stub.chmod(0o755)
    metrics = nested("evaluation.metrics", ["bleu", "rouge_l", "cider"])
    done = snakemake(folder, BASE, metrics, env={"PATH": f"{stub.parent}{os.pathsep}{os.environ['PATH']}"})
    assert "localrule scores" in done.stdout
    for row, with_java in zip(table(folder), before, strict=True):
        assert [row[name] for name in ("bleu4", "rouge_l", "cider")] == [
            with_java[n] for n in ("bleu4", "rouge_l", "cider")
        ]
        assert "Java-free tokenizer (no Java)" in row["notes"]


@pytest.mark.slow
def test_deleted_and_cut_runs_are_made_again_though_the_table_is_there(folder):
    before, (aoanet, updown) = table(folder), sorted(folder.glob("work/captioner/*"))
    whole = (updown / "model/weights.safetensors").read_bytes()
    (updown / "model/weights.safetensors").write_bytes(whole[:-1])
    next(folder.glob("work/features/*/*.arrow")).unlink()
    shutil.rmtree(next(folder.glob("work/scores/*aoanet*")))
    assert "rule captioner" in snakemake(folder, BASE, args=["--dry-run"]).stdout
    untouched = weights(folder / "work")[aoanet.relative_to(folder / "work") / "model/weights.safetensors"]

    assert snakemake(folder, BASE).jobs == [
        "captioner",
        "captions",
        "features",
        "model",
        "model",
        "scores",
        "scores",
        "table2",
    ]
    assert table(folder) == before and untouched in weights(folder / "work").values()
    assert (folder / "results/models/updown-xe/weights.safetensors").read_bytes() == whole
    assert [path.read_bytes() for path in folder.glob("work/damaged/*/*/model/weights.safetensors")] == [
        whole[:-1]
    ]


def test_damage_that_no_result_needs_reruns_nothing_and_a_lost_export_is_written_again(folder):
    shutil.rmtree(folder / "work/features")
    (folder / "results/models/updown-xe/weights.safetensors").unlink()
    assert snakemake(folder, BASE).jobs == ["model", "table2"]
    assert (folder / "results/models/updown-xe/weights.safetensors").stat().st_size


@pytest.mark.slow
def test_snakemakes_own_report_and_benchmarks(folder):
    assert len(list(folder.glob("work/benchmarks/captioner/*-xe-seed1-*.tsv"))) == 2
    snakemake(folder, BASE, args=["--report", "snakemake.html"])
    assert "table2.csv" in (page := (folder / "snakemake.html").read_text()) and "Main results" in page
