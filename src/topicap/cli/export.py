"""`topicap export`: writing a sheet's captions as sidecar files beside the pictures."""

import argparse
import sys
from pathlib import Path

from topicap.cli.review import add_sheet_arguments, open_sheet
from topicap.io.errors import some_of

HELP = "write a sheet's reviewed captions as a .txt or .xmp file beside each picture"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="SHEET", help="a sheet of captions, or its folder")
    parser.add_argument("--to", choices=("txt", "xmp"), required=True, help="the kind of sidecar")
    parser.add_argument("--accept-all", action="store_true", help="first mark every draft as reviewed")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace the caption in a sidecar that has one of its own"
    )
    add_sheet_arguments(parser)


def run(args: argparse.Namespace) -> int:
    """Export the captions. The exit status is 1 if there are none, or if any could not be written."""
    from topicap.review.export import export_sidecars  # imported here to keep start-up fast
    from topicap.review.session import Session
    from topicap.review.sheet import accept_drafts

    opened = open_sheet(args)
    if args.accept_all:
        accept_drafts(opened.sheet, Session(opened).captions)
    result = export_sidecars(opened, args.to, args.overwrite)

    print(
        f".{args.to} files written: {len(result.written):,}. Already up to date: {len(result.unchanged):,}."
    )
    if result.drafts:
        print(f"Drafts left out: {result.drafts:,}. Accept them with `topicap review`, or give --accept-all.")
    if result.shortened:
        print(f"Pictures with several captions, of which XMP holds the first: {result.shortened:,}.")
    problems = list(result.errors)
    if result.missing:
        problems.append(f"Pictures not found: {len(result.missing):,} ({some_of(result.missing)}).")
    if result.kept:
        problems.append(
            f"Sidecars left as they are, because they hold another caption: {len(result.kept):,} "
            f"({some_of([path.name for path in result.kept])}). To replace it, give --overwrite."
        )
    for problem in problems:
        print(f"topicap export: {problem}", file=sys.stderr)
    return 1 if problems or not (result.written or result.unchanged) else 0
