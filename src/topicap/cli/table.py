"""`topicap table`: a table in aligned columns, or the rows of the main one that are finished so far."""

import argparse
import sys
from pathlib import Path

from topicap.io.errors import InputError
from topicap.io.files import read_csv
from topicap.report.text_tables import FORMATS, Rows

HELP = "print the main table's finished rows, or any table that the workflow has written"
MAIN = Path("results/table2.csv")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", nargs="?", type=Path, help="default: the rows of the config that ran last")
    parser.add_argument("--format", choices=FORMATS, default="text")


def run(args: argparse.Namespace) -> int:
    rows, waiting = (_from_file(args.table), []) if args.table else _so_far()
    if rows:
        print(FORMATS[args.format](rows))
    for line in waiting:
        print(line, file=sys.stderr)
    return 0


def _from_file(path: Path) -> Rows:
    if not path.is_file():
        raise InputError(f"There is no table at {path}. Run the workflow first.")
    if not (rows := read_csv(path)):
        raise InputError(f"{path} has no rows.")
    return rows


def _so_far() -> tuple[Rows, list[str]]:
    """The finished rows, and a line on each of the others."""
    from topicap.pipeline import last_run
    from topicap.pipeline.artefact import FINISHED
    from topicap.pipeline.catalogue import describe  # here, so that the other commands start sooner
    from topicap.pipeline.inventory import state_of
    from topicap.pipeline.plan import Plan
    from topicap.report.table import row_name, table_row

    if not last_run.FILE.exists():
        return _from_file(MAIN), []
    faults: list[str] = []
    plan = Plan(last_run.last_settings(), faults)
    view, work_dir, path = (
        describe(plan, MAIN.name),
        plan.settings.work_dir,
        plan.settings.results_dir / MAIN.name,
    )
    if faults or (view.is_shown and path.is_file()):
        return _from_file(path), []
    planned = {str(work_dir / artefact.folder): artefact for artefact in view.artefacts}
    rows, waiting = [], []
    for row in view.recipe["arguments"]["rows"]:
        if all(Path(folder, FINISHED).exists() for folder in row["scores"]):
            rows.append(table_row(row))
            continue
        to_build = (
            a for f in row["scores"] for a in planned[f].lineage(lambda a: not a.is_finished(work_dir))
        )
        states = {
            f"{a.stage} {state}"
            for a in to_build
            if (state := state_of(work_dir / a.folder)) != "not started"
        }
        waiting.append(f"{row_name(row)} is not finished: {'; '.join(sorted(states)) or 'waiting'}")
    return rows, waiting
