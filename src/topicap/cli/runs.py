"""`topicap runs`: what the work folder holds. It deletes only when asked."""

import argparse
import shutil
import sys

from topicap.io.errors import InputError

HELP = "list the runs in the work folder, with their sizes and whether the config that ran last uses them"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--delete-unused", action="store_true", help="delete the runs listed as unused")
    parser.add_argument("--yes", action="store_true", help="do not ask before deleting")


def run(args: argparse.Namespace) -> int:
    from topicap.pipeline.inventory import UNUSED, runs_of
    from topicap.pipeline.last_run import last_settings
    from topicap.pipeline.plan import Plan
    from topicap.report.text_tables import as_text  # here, so that the other commands start sooner

    faults: list[str] = []
    plan = Plan(last_settings(), faults)
    if not plan.data.counts:
        raise InputError(f"Without the dataset, nothing can be said of its runs: {faults[0]}")
    if not (runs := runs_of(plan)):
        print(f"{plan.settings.work_dir} holds no runs.")
        return 0
    print(
        as_text(
            [
                {"folder": r.folder, "size": _size(r.size), "state": r.state, "belongs to": r.belongs}
                for r in runs
            ]
        )
    )
    unused = [run for run in runs if run.belongs == UNUSED and not run.state.startswith("running")]
    summary = f"{len(unused)} unused, {_size(sum(run.size for run in unused))}"
    print(
        f"\n{len(runs)} runs, {_size(sum(run.size for run in runs))} (shared files count in each); {summary}."
    )
    if not (args.delete_unused and unused):
        return 0
    if faults:
        raise InputError(f"Nothing was deleted, as the config's runs cannot all be told: {faults[0]}")
    if not args.yes and not sys.stdin.isatty():
        raise InputError("Nothing was deleted. Add --yes, as there is no terminal to ask on.")
    if args.yes or input(f"Delete {summary}? [y/N] ").strip().lower() in ("y", "yes"):
        for run in unused:
            for marker in ("done", "finished.json"):  # first, so that half a run never looks whole
                (run.folder / marker).unlink(missing_ok=True)
            shutil.rmtree(run.folder)
        print(f"Deleted {summary}.")
    return 0


def _size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
