"""The options and the config that say how to read a dataset, shared by `inspect` and `init`."""

import argparse
import shlex
from collections.abc import Sequence
from typing import Any

from topicap.io.errors import InputError


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--image-column", metavar="NAME", help="the column that names the images")
    parser.add_argument(
        "--caption-column",
        metavar="NAME",
        action="append",
        help="a column of captions; repeat the flag for several. Write a nested one as outer.inner",
    )
    parser.add_argument(
        "--group-column", metavar="NAME", help="images with the same value in this column share a split"
    )
    parser.add_argument(
        "--context-column",
        dest="context_columns",
        metavar="NAME",
        action="append",
        help="a column of known facts, such as a name, for the pretrained model's prompt; may be repeated",
    )
    parser.add_argument(
        "--encoding", metavar="NAME", help="the encoding of the caption files, such as utf-8 or cp1254"
    )


def flags_of(args: argparse.Namespace) -> dict[str, Any]:
    """Return the options that were given, under their keys in the config's `dataset` section."""
    from topicap.data.settings import known_encoding  # imported here to keep start-up fast

    try:
        if args.encoding:
            known_encoding(args.encoding)
    except ValueError as error:
        raise InputError(f"--encoding: {args.encoding} {error}.") from None
    keys = ("splits", "image_column", "caption_column", "group_column", "context_columns", "encoding")
    return {key: getattr(args, key) for key in keys if getattr(args, key, None)}


def context_advice(hints: Sequence[str]) -> list[str]:
    """Return a line that suggests these columns as context, or no line if there are none."""
    if not hints:
        return []
    flags = " ".join(f"--context-column {shlex.quote(column)}" for column in hints)
    return [f"If these facts are known for new images too, the pretrained model can use them: {flags}"]


def reading_settings(config: dict[str, Any], flags: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of `read_dataset`: the config's `dataset` section, overridden by the flags."""
    from topicap.data.settings import DatasetSettings
    from topicap.settings.errors import validate

    section = config["dataset"]
    return validate(
        DatasetSettings, section | flags if isinstance(section, dict) else section, "dataset."
    ).reading
