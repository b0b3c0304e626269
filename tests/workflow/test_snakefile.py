import json
import re
from types import SimpleNamespace

from configs import DEMO, TINY, config, nested, snakemake

from topicap.runs.workflow import open_workflow


def test_lint_finds_nothing_but_missing_conda_environments(tmp_path):
    output = snakemake(tmp_path, args=["--lint", "json"], check=False).stdout
    lints, _ = json.JSONDecoder().raw_decode(output[output.index("{") :])
    titles = {lint["title"] for kind in lints.values() for item in kind for lint in item["lints"]}
    assert titles == {"Specify a conda environment or container for each rule."}


def test_a_bad_config_fails_before_any_job_without_a_traceback(tmp_path):
    done = snakemake(tmp_path, args=["--config", "recipes={updown: {beem: 3}}"], check=False)
    assert done.returncode != 0 and "the nearest valid one is recipes.updown.beam" in done.stdout
    assert "Traceback" not in done.stdout and not (tmp_path / "work").exists()


def test_a_mistyped_dataset_path_is_an_error(tmp_path):
    done = snakemake(tmp_path, args=["--config", "dataset={path: phtos}"], check=False)
    assert done.returncode != 0 and "phtos" in done.stdout and "Traceback" not in done.stdout


def test_a_dry_run_starts_no_artefact_and_torch_rules_ask_for_a_gpu(tmp_path):
    output = snakemake(tmp_path, args=["--dry-run", "--resources", "gpu=1"]).stdout
    with_gpu = {
        re.search(r"rule (\w+):", job)[1]
        for job in output.split("\n[")
        if re.search("resources:.*gpu=1", job)
    }
    assert with_gpu == {"features", "captioner", "captions"}
    assert not list(tmp_path.glob("work/*/*/settings.json"))


def test_a_cluster_job_takes_its_inputs_from_its_folder_whatever_the_config_has_become(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    work, results = open_workflow(config(DEMO, TINY), main_process=True)
    results.start()
    job = SimpleNamespace(run=results.rows["updown-xe"]["captioner"].split("/")[1])
    remote, _ = open_workflow(config(nested("text.min_count", "broken")), main_process=False)
    assert remote.needs("captioner")(job) == work.needs("captioner")(job) != []
