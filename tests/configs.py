"""Configs and runs for tests."""

import json
import os
import re
import subprocess
import sys
from functools import reduce
from pathlib import Path

import yaml

from topicap.pipeline.job import run_job
from topicap.pipeline.registry import make_plan
from topicap.pipeline.results import add_result
from topicap.pipeline.stage import Job
from topicap.pipeline.stages.captioner import add_captioner
from topicap.settings.files import merge
from topicap.settings.load import load_settings

ROOT = Path(__file__).resolve().parents[1]
DEFAULT, DEMO, TINY = ROOT / "config/config.yaml", ROOT / "config/demo.yaml", ROOT / "tests/tiny.yaml"
BASELINES = ["updown-xe", "aoanet-xe"]


def config(*layers):
    """config/config.yaml under the given files and dictionaries."""
    loaded = (yaml.safe_load(x.read_text()) if isinstance(x, Path) else x for x in (DEFAULT, *layers))
    return reduce(merge, loaded)


def nested(key, value):
    return reduce(lambda inner, part: {part: inner}, reversed(key.split(".")), value)


def tiny_plan(folder, *layers):
    places = {"work_dir": str(folder / "work"), "results_dir": str(folder / "results")}
    return make_plan(load_settings(config(DEMO, TINY, places, *layers)))


def prepare(plan, folder):
    """Make a run's inputs in this process, and write its settings. Returns its folder."""
    for source in plan.runs[folder].needs.values():
        make(plan, source)
    plan.runs[folder].write_settings()
    return folder


def make(plan, folder):
    """Run its job and those before it in this process, as the rules would. Returns its folder."""
    if not plan.is_finished(folder):
        run_job(
            type(plan.runs[folder].stage), Job(prepare(plan, folder)), plan.settings.work_dir / "jobs.log"
        )
    return folder


def trained(plan, row="updown-xe"):
    return make(plan, add_captioner(plan, plan.row(row), 1))


def result(plan, name):
    """Write a file of `results/` in this process, with all that it needs. Returns its path."""
    found = add_result(plan, name)
    for folder in found.needs:
        make(plan, folder)
    found.write(plan.settings.work_dir / "jobs.log")
    return found.path


def snakemake(folder, *layers, args=(), base=(DEMO, TINY), env=None, check=True):
    """Run the real workflow in `folder`. The result's `jobs` lists the rules that ran."""
    overrides = folder / "overrides.yaml"
    overrides.write_text(json.dumps(reduce(merge, layers, {})))
    command = [sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile", "--cores", "2"]
    done = subprocess.run(
        [*command, "--configfile", *base, overrides, *args],
        cwd=folder,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert not check or done.returncode == 0, done.stdout[-4000:]
    done.jobs = sorted(re.findall(r"Finished jobid: \d+ \(Rule: (?!all\))(\w+)\)", done.stdout))
    return done
