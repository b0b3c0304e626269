"""`topicap runs`: what the work folder holds. It deletes only when asked."""

import argparse
import shutil
import sys

from topicap.io.errors import InputError

HELP = "list the runs in the work folder, with their sizes, scores and settings, and whether they are in use"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--delete-unused", action="store_true", help="delete the runs listed as unused")
    parser.add_argument("--yes", action="store_true", help="do not ask before deleting")


def run(args: argparse.Namespace) -> int:
    from topicap.pipeline.cache import DAMAGED, FINISHED, MARKER  # here, so that other commands start sooner
    from topicap.pipeline.inventory import UNUSED, inventory
    from topicap.pipeline.last_run import last_settings
    from topicap.pipeline.plan import Plan
    from topicap.pipeline.stages.dataset import data_of
    from topicap.report.text_tables import as_text

    faults: list[str] = []
    plan = Plan(last_settings(), faults)
    if not data_of(plan).counts:
        raise InputError(f"The runs cannot be listed without the dataset: {faults[0]}")
    if not (runs := inventory(plan)):
        print(f"{plan.settings.work_dir} holds no runs.")
        return 0
    lines = [
        {"folder": run.folder, "size": _size(run.size), "state": run.state, "validation": run.score}
        | {"now named": "" if run.folder.name.startswith(run.name) else run.name, "belongs to": run.belongs}
        | {"differs in": " ".join(f"{key}={value}" for key, value in run.differs.items())}
        for run in runs
    ]
    print(as_text(lines))
    if (damaged := plan.settings.work_dir / DAMAGED).exists():
        print(f"\n{damaged} holds what was left of damaged training runs. It is never deleted for you.")
    unused = [run for run in runs if run.belongs == UNUSED and not run.state.startswith("running")]
    summary = f"{len(unused)} unused, {_size(sum(run.size for run in unused))}"
    print(
        f"\n{len(runs)} runs, {_size(sum(run.size for run in runs))} (shared files count in each); {summary}."
    )
    if not (args.delete_unused and unused):
        return 0
    if faults:
        raise InputError(f"Nothing was deleted, as this fault hides which runs the config uses: {faults[0]}")
    if not args.yes and not sys.stdin.isatty():
        raise InputError("Nothing was deleted. Add --yes, as there is no terminal to ask on.")
    if args.yes or input(f"Delete {summary}? [y/N] ").strip().lower() in ("y", "yes"):
        for run in unused:
            for marker in (MARKER, FINISHED):  # first, so that a half-deleted run never counts as finished
                (run.folder / marker).unlink(missing_ok=True)
            shutil.rmtree(run.folder)
        print(f"Deleted {summary}.")
    return 0


def _size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
