"""`topicap table`: print a results table, or the rows of the main table that are finished so far."""

import argparse
import sys
from contextlib import suppress
from pathlib import Path

from topicap.io.errors import InputError
from topicap.io.files import read_csv
from topicap.report.text_tables import FORMATS, Lines

HELP = "print the main table's finished rows, or any table that the workflow has written"
MAIN = Path("results/table2.csv")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "table", nargs="?", type=Path, help="a CSV file (default: the main table of the config that ran last)"
    )
    parser.add_argument("--format", choices=FORMATS, default="text", help="how to print it (default: text)")


def run(args: argparse.Namespace) -> int:
    rows, waiting = (_from_file(args.table), []) if args.table else _finished_rows()
    if rows:
        print(FORMATS[args.format](rows))
    for line in waiting:
        print(line, file=sys.stderr)
    return 0


def _from_file(path: Path) -> Lines:
    if not path.is_file():
        raise InputError(f"There is no table at {path}. Run the workflow first.")
    lines = read_csv(path)
    if not lines:
        raise InputError(f"{path} is empty, or has only a header.")
    return lines


def _finished_rows() -> tuple[Lines, list[str]]:
    """Return the finished rows of the main table, and a message about each unfinished row."""
    from topicap.pipeline import config_history  # here, so that the other commands start sooner
    from topicap.pipeline.inventory import state_of
    from topicap.pipeline.plan import Undecided
    from topicap.pipeline.registry import make_plan
    from topicap.pipeline.results import add_result
    from topicap.pipeline.results.rows import table_row
    from topicap.report.table import row_cells

    if not config_history.LAST_RUN.exists():
        return _from_file(MAIN), []
    plan = make_plan(config_history.last_settings(), errors=[])
    with suppress(Undecided):
        table = add_result(plan, MAIN.name)
        if plan.errors or (table.is_current() and table.path.is_file()):
            return _from_file(table.path), []
    rows, waiting = [], []
    for name in plan.settings.rows:
        try:
            row = table_row(plan, plan.row(name))
        except Undecided as undecided:
            waiting.append(
                f"{name} is not finished: it waits for the sweep {plan.runs[undecided.sweep].name}"
            )
            continue
        if unfinished := plan.unfinished([*row.captions, *row.scores]):
            states = {f"{run.stage.rule} {state_of(run.folder)}" for run in unfinished}
            started = sorted(state for state in states if not state.endswith(("not started", "finished")))
            waiting.append(f"{row.name} is not finished: {'; '.join(started) or 'waiting'}")
        else:
            rows.append(row_cells(row))
    if not rows and (plan.settings.results_dir / MAIN.name).is_file():
        # A run removes an outdated table when it starts, so only an upgrade or a deletion leads here.
        note = "This is the table as it was last written. Run the workflow to bring it up to date."
        return _from_file(plan.settings.results_dir / MAIN.name), [note]
    return rows, waiting
