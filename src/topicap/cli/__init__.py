"""The `topicap` command."""

import argparse
import io
import sys
from collections.abc import Sequence

from topicap import __version__
from topicap.cli import caption, compare, estimate, init, inspect, runs, score, table
from topicap.io.errors import InputError
from topicap.runtime.processor import limit_spinning

COMMANDS = {
    "init": init,
    "inspect": inspect,
    "estimate": estimate,
    "table": table,
    "runs": runs,
    "caption": caption,
    "score": score,
    "compare": compare,
}


def main(argv: Sequence[str] | None = None) -> int:
    limit_spinning()  # before any command imports torch
    parser = argparse.ArgumentParser(prog="topicap", description="Image captioning with topic priors.")
    parser.add_argument("--version", action="version", version=f"topicap {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        command.add_arguments(subparsers.add_parser(name, help=command.HELP, description=command.HELP))
    args = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may not know every file name's letters
    try:
        return COMMANDS[args.command].run(args)
    except InputError as error:
        print(f"topicap {args.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
