"""A project folder in which the workflow runs in this process, with the calls that Snakemake would make."""

import json
import shutil
from pathlib import Path

from configs import DEFAULT, DEMO, TINY, make

from topicap.pipeline.results.result import Result, write_table_as_text
from topicap.pipeline.workflow import open_workflow
from topicap.settings import files

QUICK = {
    "rows": ["updown-xe"],
    # At the demo's learning rate, the model `updown-low-rate` would share this row's run and keep it in use.
    "recipes": {"updown": {"xe": {"epochs": 1, "learning_rate": 0.05}}},
    "evaluation": {"metrics": ["cider"]},
}


def write_config(name, *layers):
    merged = {}
    for layer in layers:
        merged = files.merge(merged, layer)
    Path(name).write_text(json.dumps(merged))


def open_project(*config_files, overrides=None):
    """Read the config as a Snakefile that names `project.yaml` does."""
    files.files_read.clear()  # Each real command starts in a new process.
    own = [Path(name) for name in config_files]
    merged = files.read_configs(DEFAULT, DEMO, TINY, QUICK, "project.yaml", *own, overrides or {})
    return open_workflow(merged, main_process=True, files=own, overrides=overrides)[1]


def run_workflow(*targets, files=(), overrides=None, stop_before_jobs=False):
    """Make the targets, which are paths in `results/`, and return the plan."""
    results = open_project(*files, overrides=overrides)
    tables = [
        str(Path(name).with_suffix(".csv")) if name.endswith((".md", ".tex")) else name for name in targets
    ]
    outdated = [name for name in dict.fromkeys(tables) if not results.is_current(name)]
    results.start()
    if stop_before_jobs:
        return results.plan
    for name in outdated:
        while not isinstance(found := results.result(name)({}), Result):
            for sweep in found:
                make(results.plan, sweep)
        for folder in found.needs:
            make(results.plan, folder)
        shutil.rmtree(found.path, ignore_errors=True)
        found.write("work/jobs.log")
    for name, table in zip(targets, tables, strict=True):
        if name != table:
            write_table_as_text(results.folder, results.folder / table, results.folder / name)
    results.finish(says_verdict=False)
    return results.plan
