"""The `topicap` command. Each subcommand is a module with `HELP`, `add_arguments` and `run`."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from topicap import __version__
from topicap.cli import caption, compare, estimate, export, init, inspect, review, runs, score, table
from topicap.io.errors import InputError
from topicap.runtime.process import configure_process

COMMANDS = {
    "init": init,
    "inspect": inspect,
    "estimate": estimate,
    "table": table,
    "runs": runs,
    "caption": caption,
    "review": review,
    "export": export,
    "score": score,
    "compare": compare,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the subcommand that the arguments name, and return the exit status."""
    configure_process()
    parser = argparse.ArgumentParser(prog="topicap", description="Image captioning with topic priors.")
    parser.add_argument("--version", action="version", version=f"topicap {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        command.add_arguments(subparsers.add_parser(name, help=command.HELP, description=command.HELP))
    args = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Escape the characters that the terminal's encoding lacks, instead of failing on them.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return COMMANDS[args.command].run(args)
    except InputError as error:
        print(f"topicap {args.command}: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # The reader, such as `head`, has closed the pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again at exit.
        return 141
    except KeyboardInterrupt:
        return 130  # the shell's convention for Ctrl-C
