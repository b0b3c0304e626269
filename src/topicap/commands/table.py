"""`topicap table`"""

import argparse
from pathlib import Path

from topicap.errors import InputError

HELP = "print a table that the workflow has written"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "table", nargs="?", type=Path, default=Path("results/table2.csv"), help="default: %(default)s"
    )


def run(args: argparse.Namespace) -> int:
    from topicap.report.table import format_table

    if not args.table.is_file():
        raise InputError(f"There is no table at {args.table}. Run the workflow first.")
    print(format_table(args.table))
    return 0
