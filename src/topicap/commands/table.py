"""`topicap table`: a table in aligned columns."""

import argparse
from pathlib import Path

from topicap.errors import InputError
from topicap.files import read_csv

HELP = "print a table that the workflow has written"
SAID_ONCE = ("dataset", "features", "seeds", "notes")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "table", nargs="?", type=Path, default=Path("results/table2.csv"), help="default: %(default)s"
    )


def run(args: argparse.Namespace) -> int:
    if not args.table.is_file():
        raise InputError(f"There is no table at {args.table}. Run the workflow first.")
    if not (rows := read_csv(args.table)):
        raise InputError(f"{args.table} has no rows.")
    print(format_table(rows))
    return 0


def format_table(rows: list[dict[str, str]]) -> str:
    """Empty columns and `run` are left out, and words that every row shares are said once, below."""
    filled = [name for name in rows[0] if name != "run" and any(row[name] for row in rows)]
    shared = [name for name in filled if name in SAID_ONCE and len({row[name] for row in rows}) == 1]
    columns = [[name, *(row[name] for row in rows)] for name in filled if name not in shared]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    lines = ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]
    return "\n".join([*lines, "", *(f"{name}: {rows[0][name]}" for name in shared)]).rstrip()
