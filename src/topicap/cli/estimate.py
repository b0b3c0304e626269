"""`topicap estimate`: what the workflow has left to do here, before it downloads or trains anything."""

import argparse
import json
import re
from graphlib import TopologicalSorter
from pathlib import Path

from topicap import bundle
from topicap.io.text import read_text

HELP = "estimate the hours and gigabytes of each job still to do, from a few timed steps on this machine"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--configfile",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="F",
        help="as for snakemake",
    )
    parser.add_argument(
        "--target",
        action="append",
        help="prior, guided or a file in results/; by default, results/table2.csv",
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")


def run(args: argparse.Namespace) -> int:
    from topicap.estimate.jobs import estimates
    from topicap.io.progress import progress_bar  # here, so that other commands start sooner
    from topicap.pipeline.preflight import gpu_faults, require_all
    from topicap.pipeline.registry import make_plan
    from topicap.pipeline.results import add_result, of_paper
    from topicap.report.text_tables import as_text
    from topicap.settings.files import read_configs
    from topicap.settings.load import load_settings

    plan = make_plan(
        load_settings(read_configs(bundle.DEFAULT_CONFIG, *_project_configs(), *args.configfile)), guess=True
    )
    names = []
    for target in args.target or ["table2.csv"]:
        names += of_paper(target) or [target.removeprefix(f"{plan.settings.results_dir}/")]
    needs = [folder for name in names for folder in add_result(plan, name).needs]
    left = {run.folder: run for run in plan.unfinished([*needs, *plan.sweeps.values()])}
    order = TopologicalSorter({folder: run.needs.values() for folder, run in left.items()}).static_order()
    runs, jobs = [left[folder] for folder in order if folder in left], []
    rules = [run.stage.rule for run in runs]
    runs.sort(key=lambda run: rules.index(run.stage.rule))
    require_all(list(gpu_faults(runs)))
    with progress_bar("timing", len(runs), "job") as bar:
        for job in estimates(plan, runs) if runs else ():
            jobs.append(job)
            bar.update()
    hours, gigabytes = sum(job.hours for job in jobs), sum(job.gigabytes for job in jobs)
    if args.json:
        print(
            json.dumps(
                {"jobs": [j._asdict() for j in jobs], "hours": hours, "gigabytes": gigabytes}, indent=1
            )
        )
    elif not jobs:
        print("Every job is finished.")
    else:
        print(
            as_text(
                [j._asdict() | {"hours": f"{j.hours:,.3f}", "gigabytes": f"{j.gigabytes:.2f}"} for j in jobs]
            )
        )
        print(f"\n{len(jobs)} jobs, one after another: {hours:,.2f} hours and {gigabytes:,.1f} GB.")
    return 0


def _project_configs() -> list[Path]:
    """The configs that this folder's Snakefile reads, if `topicap init` wrote it."""
    snakefile = Path("Snakefile")
    call = re.search(r"read_configs\(([^)]*)\)", read_text(snakefile)) if snakefile.is_file() else None
    return [Path(name) for name in re.findall(r"""["']([^"']+)["']""", call[1])] if call else []
