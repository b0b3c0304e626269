import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from configs import DEFAULT, DEMO, ROOT, TINY, config, nested, snakemake
from PIL import Image

from topicap.pipeline.cache import hash_of
from topicap.pipeline.registry import STAGES, make_plan
from topicap.pipeline.results import RESULTS, add_result
from topicap.pipeline.workflow import open_workflow
from topicap.settings.load import load_settings


def test_lint_finds_nothing_but_missing_conda_environments(tmp_path):
    output = snakemake(tmp_path, args=["--lint"], check=False).stdout
    assert set(re.findall(r"^ +\* (.+):$", output, re.M)) == {
        "Specify a conda environment or container for each rule."
    }


def test_a_bad_config_fails_before_any_job_without_a_traceback(tmp_path):
    done = snakemake(tmp_path, args=["--config", "recipes={updown: {beem: 3}}"], check=False)
    assert done.returncode != 0 and "the nearest valid one is recipes.updown.beam" in done.stdout
    assert "Traceback" not in done.stdout and not (tmp_path / "work").exists()


def test_a_mistyped_dataset_path_is_an_error(tmp_path):
    done = snakemake(tmp_path, args=["--config", "dataset={path: phtos}"], check=False)
    assert done.returncode != 0 and "phtos" in done.stdout and "Traceback" not in done.stdout


def test_a_dry_run_starts_no_run_and_torch_rules_ask_for_a_gpu(tmp_path):
    output = snakemake(
        tmp_path,
        nested("compute.device", "auto"),
        args=["--dry-run", "--resources", "gpu=1", "--", "all", "prior", "guided"],
    ).stdout
    with_gpu = {
        re.search(r"rule (\w+):", job)[1]
        for job in output.split("\n[")
        if re.search("resources:.*gpu=1", job)
    }
    assert with_gpu == {
        "features",
        "sae",
        "reconstructions",
        "classifier",
        "retrieval",
        "captioner",
        "captions",
    }
    assert not list(tmp_path.glob("work/*/*/settings.json"))


def test_a_cluster_job_takes_its_inputs_from_its_folder_whatever_the_config_has_become(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    work, results = open_workflow(
        config(DEMO, TINY, {"compute": {"threads": 3, "gpus": 2, "device": "auto"}}), main_process=True
    )
    captioner = Path(results.shows("models/updown-xe", "captioner")({})[0]).parent
    results.start()
    job = SimpleNamespace(run=captioner.name)
    remote, _ = open_workflow(config(nested("text.min_count", "broken")), main_process=False)
    assert remote.made_by("dataset", "features")(job) == work.made_by("dataset", "features")(job) != []
    assert (remote.threads(job), remote.gpus(job)) == (3, 2)


def test_the_rules_name_every_input_of_every_run_and_result(tmp_path, monkeypatch):
    """An input that its rule leaves out would not be waited for."""
    monkeypatch.chdir(tmp_path)
    np.savez(tmp_path / "7.npz", feat=np.ones((2, 4)))
    (tmp_path / "more.txt").touch()
    (images := tmp_path / "images").mkdir()
    (images / "000000000007.jpg").touch()
    every_stage = {
        "features": {
            "regions": {"backbone": "detectron2:visual-genome"},
            "vgg": {"backbone": "imported", "files": "7.npz"},
        },
        "priors": {"extra_captions": "more.txt"},
        "compute": {"shards": 2},
        "submission": {"val2014": "images", "test2014": "images"},
        "models": {"all": {"ensemble": ["updown-xe", "t-oe-vgg-xe"]}},
        "sweeps": {
            "search": {"row": "all", "settings": {"beam": [1, 2]}},
            "topics": {"row": "t-oe-att-xe", "settings": {"model.one_topic": [False, True]}},
        },
    }
    plans, jobs, names = [], {}, [*RESULTS, "models/best", "submission/updown-xe.zip"]
    for base in ([DEMO], [DEFAULT]):
        targets = ["--dry-run", "--", *(f"results/{name}" for name in names)]
        output = snakemake(tmp_path, every_stage, base=base, args=targets).stdout
        for inputs, made in re.findall(
            r"(?:rule|checkpoint) \w+:\n(?: +input: (.*)\n)? +output: (.*)", output
        ):
            jobs[made.removesuffix("/done")] = {
                Path(f).parent for f in inputs.split(", ") if f.endswith("/done")
            }
        plans.append(plan := make_plan(load_settings(config(*base, every_stage))))
        for result in (add_result(plan, name) for name in names):
            assert set(map(hash_of, jobs[str(result.path)])) == set(map(hash_of, result.needs)), result.path
    by_hash = {hash_of(Path(made)): set(map(hash_of, inputs)) for made, inputs in jobs.items()}
    runs = [run for plan in plans for run in plan.runs.values()]
    for run in runs:
        assert by_hash[hash_of(run.folder)] == set(map(hash_of, run.needs.values())), run.folder
    assert {run.stage.rule for run in runs} == set(STAGES)


def test_the_dag_names_each_job_after_its_model(tmp_path):
    drawn = snakemake(tmp_path, {"rows": ["updown-clta-sae-scst"]}, args=["--dag"]).stdout
    assert "updown-clta-sae-xe-seed1" in drawn and "updown-clta-sae-scst-seed1" in drawn


def test_an_unknown_result_is_named_with_the_nearest(tmp_path):
    done = snakemake(tmp_path, args=["--", "results/prior/table4.csv"], check=False)
    assert (
        done.returncode != 0
        and "The nearest is prior/table4" in done.stdout
        and "Traceback" not in done.stdout
    )


def test_a_stage_is_reached_with_until_and_not_by_its_path(tmp_path):
    done = snakemake(tmp_path, args=["--", "work/vocabulary/synthetic-0123/done"], check=False)
    assert done.returncode != 0 and "`--until vocabulary`" in done.stdout and "Traceback" not in done.stdout
    snakemake(tmp_path, args=["--until", "vocabulary", "--", "results/table2.csv"])
    built = {marker.parent.parent.name for marker in (tmp_path / "work").glob("*/*/done")}
    assert built == {"scenes", "dataset", "vocabulary"}


def test_the_flickr30k_config_plans_its_tables(tmp_path):
    data = tmp_path / "data/flickr30k"
    (data / "flickr30k-images").mkdir(parents=True)
    for number in range(80):
        Image.new("RGB", (8, 8), (3 * number, 0, 0)).save(data / f"flickr30k-images/{number}.jpg")
    (data / "results_20130124.token").write_text("".join(f"{n}.jpg#0\tA red square .\n" for n in range(80)))
    targets = ["--dry-run", "--", "results/guided/table3.csv", "results/guided/table4.csv"]
    output = snakemake(tmp_path, base=[ROOT / "config/flickr30k.yaml"], args=targets).stdout
    assert set(re.findall(r"rule (\w+):", output)) == {
        *(
            "dataset",
            "vocabulary",
            "backbone",
            "features",
            "image_topics",
            "classifier",
            "retrieval",
            "paper_result",
        )
    }


def test_the_detectors_weights_outweigh_all_other_jobs_that_could_start(tmp_path):
    """Snakemake maximises the sum of priorities. Bad weights must show before COCO's download, not after."""
    output = snakemake(tmp_path, base=[], args=["--dry-run", "--", "results/table2.csv"]).stdout
    jobs = re.findall(r"rule (\w+):\n(?: +.*\n)*? +priority: (\d+)", output)
    first = {rule: int(priority) for rule, priority in jobs}
    others = sum(int(priority) for rule, priority in jobs if rule not in ("backbone", "detector_env"))
    assert {"download", "corenlp"} < first.keys()
    assert first["detector_env"] > 3 * first["backbone"] + others and first["backbone"] > others
