"""Configs and runs for tests."""

import json
import os
import re
import subprocess
import sys
from functools import reduce
from pathlib import Path

import yaml

from topicap.pipeline.artefact import FINISHED
from topicap.pipeline.catalogue import describe
from topicap.pipeline.config.load import load_settings
from topicap.pipeline.config.rows import merge, select_rows
from topicap.pipeline.job import build
from topicap.pipeline.plan import Plan
from topicap.pipeline.view import write_result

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
    return Plan(load_settings(config(DEMO, TINY, places, *layers)))


def row_of(plan, name):
    return select_rows(plan.settings.model_copy(update={"rows": (name,)}))[0]


def make(plan, artefact):
    """Run an artefact's job and those before it in this process, as the rules would. Returns its folder."""
    work = plan.settings.work_dir
    folder = work / artefact.folder
    if not (folder / FINISHED).exists():
        for source in artefact.needs.values():
            make(plan, source)
        artefact.freeze(work)
        build(folder / "done", 1, work / "jobs.log")
    return folder


def result(plan, name):
    """Write a file of `results/` in this process, with all that it needs. Returns its path."""
    view, path = describe(plan, name), plan.settings.results_dir / name
    for artefact in view.artefacts:
        make(plan, artefact)
    write_result(path, view.recipe, plan.settings.work_dir / "jobs.log")
    return path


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
