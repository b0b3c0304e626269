"""The sbatch flags that each rule gets from `profiles/slurm`, by the plugin's own code."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from configs import ROOT, snakemake
from snakemake.iocontainers import Namedlist

get_submit_command = pytest.importorskip("snakemake_executor_plugin_slurm.submit_string").get_submit_command
set_gres_string = pytest.importorskip("snakemake_executor_plugin_slurm.utils").set_gres_string

SUBMISSION = dict.fromkeys(
    ("run_uuid", "slurm_logfile", "comment_str", "account", "partition", "workdir"), ""
)


def flags(job):
    stated = (pair.split("=") for pair in re.search(r"resources: (.*)", job)[1].split(", "))
    resources = Namedlist(fromdict={name: int(value) for name, value in stated if value.isdigit()})
    threads = re.search(r"threads: (\d+)", job)
    planned = SimpleNamespace(resources=resources, threads=int(threads[1]) if threads else 1)
    command = get_submit_command(planned, SUBMISSION) + set_gres_string(planned)
    return " ".join(re.findall(r"(?:-t |--mem |--gpus=|--cpus-per-\w+=|--ntasks[\w-]*=)\d+", command))


def test_each_rule_asks_for_its_time_memory_and_gpus(tmp_path):
    np.savez(tmp_path / "7.npz", feat=np.ones((2, 4)))
    settings = {
        "compute": {"device": "auto", "threads": 2, "gpus": 4, "shards": 1},
        "features": {
            "regions": {"backbone": "detectron2:coco-r101-c4"},
            "vgg": {"backbone": "imported", "files": "7.npz"},
        },
    }
    profile = ["--workflow-profile", ROOT / "profiles/slurm"]
    output = snakemake(tmp_path, settings, args=[*profile, "--dry-run", "--", "all", "prior"]).stdout
    jobs = {found[1]: job for job in output.split("\n[") if (found := re.search(r"rule (\w+):", job))}
    rules = "".join("\n" + path.read_text() for path in ROOT.glob("workflow/rules/*.smk")).split("\nrule ")
    local = {"all", "prior", *(re.search(r"(\w+):", rule)[1] for rule in rules if "localrule: True" in rule)}
    on_cpu = "-t 120 --mem 8000 --ntasks=1 --cpus-per-task=1"
    assert {rule: flags(job) for rule, job in jobs.items() if rule not in local} == {
        **dict.fromkeys(("scenes", "dataset", "vocabulary", "image_topics"), on_cpu),
        "caption_topics": on_cpu.replace("120", "240"),
        "imported": on_cpu.replace("120", "360"),
        "features": "-t 480 --mem 16000 --cpus-per-task=2 --gpus=1",
        "regions": "-t 480 --mem 12000 --cpus-per-task=2 --gpus=1",
        "classifier": "-t 120 --mem 8000 --cpus-per-task=2 --gpus=1",
        "retrieval": "-t 480 --mem 16000 --cpus-per-task=2 --gpus=1",
        "sae": "-t 1440 --mem 16000 --cpus-per-task=2 --gpus=4",
        "reconstructions": "-t 120 --mem 8000 --cpus-per-task=2 --gpus=1",
        "captioner": "-t 1440 --mem 48000 --cpus-per-task=2 --gpus=4",
        "captions": "-t 120 --mem 16000 --cpus-per-task=2 --gpus=1",
    }
