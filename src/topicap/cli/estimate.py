"""`topicap estimate`: forecast the time and disk space of the jobs that are still to run."""

import argparse
import json
from graphlib import TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from topicap.estimate.jobs import Forecast
    from topicap.pipeline.cache import Run
    from topicap.pipeline.plan import Plan

HELP = "estimate the hours and gigabytes of each job still to run, by timing a few steps on this machine"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--configfile",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="config files that override the project's, as with snakemake --configfile",
    )
    parser.add_argument(
        "--target",
        action="append",
        help="what to estimate: prior, guided or a file in results/ (default: results/table2.csv)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of the table")


def run(args: argparse.Namespace) -> int:
    # These are imported here so that other commands start sooner.
    from topicap.estimate.jobs import forecast
    from topicap.pipeline.preflight import gpu_errors, require_all
    from topicap.pipeline.registry import make_plan
    from topicap.settings.load import load_settings
    from topicap.settings.project import project_config

    plan = make_plan(load_settings(project_config(*args.configfile)), guess=True)
    runs = _unfinished_runs(plan, args.target or ["table2.csv"])
    require_all(list(gpu_errors(runs)))
    found = forecast(plan, runs)
    print(_as_json(found) if args.json else _as_text(found))
    return 0


def _unfinished_runs(plan: "Plan", targets: list[str]) -> list["Run"]:
    """Return the runs that the targets still need, grouped by stage, with earlier stages first."""
    from topicap.pipeline.results import add_result, of_paper

    names = []
    for target in targets:
        names += of_paper(target) or [target.removeprefix(f"{plan.settings.results_dir}/")]
    needed = [folder for name in names for folder in add_result(plan, name).needs]
    unfinished = {run.folder: run for run in plan.unfinished([*needed, *plan.sweeps.values()])}
    inputs = {folder: run.needs.values() for folder, run in unfinished.items()}
    runs = [unfinished[folder] for folder in TopologicalSorter(inputs).static_order() if folder in unfinished]
    rules = [run.stage.rule for run in runs]
    return sorted(runs, key=lambda run: rules.index(run.stage.rule))


def _as_json(found: "Forecast") -> str:
    summary = {
        "jobs": [job._asdict() for job in found.jobs],
        "hours": found.hours("gpu") + found.hours("cpu"),
        "gpu_hours": found.hours("gpu"),
        "cpu_hours": found.hours("cpu"),
        "gigabytes": found.gigabytes,
        "timed_on": found.hardware,
    }
    return json.dumps(summary, indent=1)


def _as_text(found: "Forecast") -> str:
    from topicap.report.text_tables import as_text

    if not found.jobs:
        return "Every job is finished."
    table = [
        job._asdict() | {"hours": f"{job.hours:,.3f}", "gigabytes": f"{job.gigabytes:.2f}"}
        for job in found.jobs
    ]
    return (
        f"{as_text(table)}\n\n"
        f"Timed on {found.hardware}.\n"
        f"The {len(found.jobs)} jobs take {found.hours('gpu'):,.2f} GPU hours and {found.hours('cpu'):,.2f} "
        f"CPU hours if they run one at a time, and write {found.gigabytes:,.1f} GB."
    )
