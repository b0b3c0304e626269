"""`topicap runs`: list the runs in the work folder and, only when asked, delete the unused ones."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from topicap.io.errors import InputError

if TYPE_CHECKING:
    from topicap.pipeline.inventory import Entry
    from topicap.pipeline.usage import Usage

HELP = "list the runs in the work folder, with their sizes, scores and settings, and whether they are in use"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--delete-unused", action="store_true", help="delete the runs listed as unused")
    parser.add_argument("--yes", action="store_true", help="do not ask before deleting")
    parser.add_argument(
        "--forget",
        nargs="+",
        default=[],
        metavar="CONFIG",
        help="stop keeping runs for these configs, given by the ids in the list, until they run again",
    )


def run(args: argparse.Namespace) -> int:
    from topicap.pipeline.cache import DAMAGED  # imported here, so that other commands start sooner
    from topicap.pipeline.config_history import last_config
    from topicap.pipeline.inventory import inventory
    from topicap.pipeline.usage import NOT_RECORDED, UNUSED, Usage

    config = last_config()
    _forget(Path(config["work_dir"]), args.forget)
    usage = Usage(config)
    runs = inventory(usage)
    if not runs:
        print(f"{usage.work_dir} holds no runs.")
        return 0
    _print_runs(runs)
    _print_configs(usage)
    if any(run.use.belongs == NOT_RECORDED for run in runs):
        print(
            f"\nRuns marked `{NOT_RECORDED}` are kept, because no record says which config made them. "
            "To remove one, delete its folder."
        )
    if (usage.work_dir / DAMAGED).exists():
        print(
            f"\n{usage.work_dir / DAMAGED} holds what was left of damaged training runs. "
            "It is never deleted for you."
        )
    unused = [run for run in runs if run.use.belongs == UNUSED]
    _print_unused(unused, "To be deleted" if args.delete_unused else "--delete-unused would delete")
    summary = f"{len(unused)} unused, {_size(unused)}"
    print(f"\n{len(runs)} runs, {_size(runs)} (shared files count in each); {summary}.", flush=True)
    if not (args.delete_unused and unused):
        return 0
    if not args.yes and not sys.stdin.isatty():
        raise InputError("Nothing was deleted. Add --yes, as there is no terminal to ask on.")
    if args.yes or input(f"Delete {summary}? [y/N] ").strip().lower() in ("y", "yes"):
        _delete(unused, runs)
    return 0


def _forget(work_dir: Path, ids: Sequence[str]) -> None:
    from topicap.pipeline.config_history import read_records

    records = {record.id: record for record in read_records(work_dir)}
    for config_id in ids:
        if config_id not in records:
            raise InputError(f"There is no config {config_id}. Run `topicap runs` to see the configs' ids.")
    for config_id in ids:
        records[config_id].forgotten = True
        records[config_id].save(work_dir)


def _print_runs(runs: Sequence["Entry"]) -> None:
    from topicap.report.text_tables import as_text

    lines = [
        {
            "folder": run.folder,
            "size": _size([run]),
            "state": run.state,
            "validation": run.score,
            "now named": "" if run.folder.name.startswith(run.name) else run.name,
            "belongs to": run.use.belongs,
            "differs in": " ".join(f"{key}={value}" for key, value in run.differs.items()),
        }
        for run in runs
    ]
    print(as_text(lines))


def _print_configs(usage: "Usage") -> None:
    records = [record for record in usage.records if not record.forgotten]
    if records:
        print("\nRuns are kept for these configs. To stop keeping a config's runs, pass its id to --forget.")
    for record in records:
        print(f"  {record.id}  {record.command}")
        if doubt := usage.doubt_about(record):
            print(f"            It keeps every run that it ever asked for, because {doubt}.")


def _print_unused(unused: Sequence["Entry"], heading: str) -> None:
    for reason in dict.fromkeys(run.use.why_unused for run in unused):
        print(f"\n{heading}, because {reason}:")
        for run in unused:
            if run.use.why_unused == reason:
                details = [_size([run]), f"trained model, {run.score}" if run.score else ""]
                print(f"  {run.folder} ({', '.join(filter(None, details))})")


def _delete(listed: Sequence["Entry"], runs: Sequence["Entry"]) -> None:
    """Delete the listed runs, except any that a workflow has asked for since the list was printed."""
    from topicap.pipeline.config_history import last_config
    from topicap.pipeline.inventory import delete_run
    from topicap.pipeline.usage import UNUSED, Usage

    uses = Usage(last_config()).of_runs([run.folder for run in runs])
    deleted = []
    for run in listed:
        if uses[run.folder].belongs == UNUSED and delete_run(run.folder):
            deleted.append(run)
        else:
            print(f"Kept {run.folder}, because a workflow has just started to use it.")
    print(f"Deleted {len(deleted)} unused, {_size(deleted)}.")


def _size(runs: Sequence["Entry"]) -> str:
    size = sum(run.size for run in runs)
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
