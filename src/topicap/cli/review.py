"""`topicap review`: a local page on which captions are checked beside their pictures."""

import argparse
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from topicap.cli.dataset_options import flags_of
from topicap.data.source import Reading
from topicap.io.errors import InputError

if TYPE_CHECKING:
    from topicap.review.opening import Opened

HELP = "accept and correct captions beside their pictures, on a local web page"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", type=Path, metavar="FOLDER", help="a folder of pictures, or a sheet of captions"
    )
    parser.add_argument("--port", type=int, default=0, metavar="N", help="the port (default: any free one)")
    parser.add_argument(
        "--accept-all", action="store_true", help="mark every draft as reviewed, and do not start the page"
    )
    add_sheet_arguments(parser)


def add_sheet_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--image-column", metavar="NAME", help="the column that names the images")
    parser.add_argument(
        "--caption-column", metavar="NAME", action="append", help="a column of captions; may be repeated"
    )
    parser.add_argument("--encoding", metavar="NAME", help="the sheet's encoding, such as cp1254")


def open_sheet(args: argparse.Namespace) -> "Opened":
    """Return the sheet that the arguments name, with any changes restored that an older copy of it lacks."""
    from topicap.review.opening import open_captions

    if args.encoding:
        flags_of(args)  # this checks the name
    opened = open_captions(args.path, Reading(args.image_column, args.caption_column or (), args.encoding))
    opened.sheet.refresh()
    if opened.sheet.restored:
        print(restored_message(opened.sheet.path, opened.sheet.restored[1]), file=sys.stderr)
    return opened


def restored_message(sheet: Path, count: int) -> str:
    return (
        f"Another program saved an older copy of {sheet}. Changes from the review page put back: {count:,}."
    )


def run(args: argparse.Namespace) -> int:
    from waitress import create_server  # imported here to keep the other commands' start-up fast

    from topicap.review.server import HOST, create_app
    from topicap.review.session import Session
    from topicap.review.sheet import accept_drafts

    if not 0 <= args.port <= 65535:
        raise InputError("--port must be between 0 and 65535.")
    opened = open_sheet(args)
    session = Session(opened)
    sheet = opened.sheet.path
    shown = sheet.relative_to(Path.cwd()) if sheet.is_relative_to(Path.cwd()) else sheet
    if session.set_aside:
        print(
            f"Drafts left out, as their pictures have captions in other files: {session.set_aside:,}. "
            "To review them too, give the sheet in place of the folder."
        )
    if args.accept_all:
        print(f"Drafts accepted in {shown}: {accept_drafts(opened.sheet, session.captions):,}.")
        return 0

    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a picture has to wait
    try:
        server = create_server(create_app(session), host=HOST, port=args.port, threads=8)
    except OSError as error:
        raise InputError(
            f"Port {args.port} cannot be used: {error.strerror}. Give another --port."
        ) from error
    progress = session.progress()
    for note in opened.notes:
        print(note)
    print(f"{progress['left']:,} of {progress['total']:,} captions are left to review in {shown}.")
    print(f"Open http://{HOST}:{server.effective_port}/ in a browser. Ctrl-C stops the page.", flush=True)
    server.run()
    return 0
