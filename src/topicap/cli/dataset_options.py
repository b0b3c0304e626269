"""The options and the config that say how to read a dataset, shared by `inspect` and `init`."""

import argparse
from pathlib import Path
from typing import Any

from topicap import bundle
from topicap.io.errors import InputError

PHOTOS_CONFIG = bundle.FOLDER / "config" / "photos.yaml"  # the config that `init --dataset` copies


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
    keys = ("splits", "image_column", "caption_column", "group_column", "encoding")
    return {key: getattr(args, key) for key in keys if getattr(args, key, None)}


def reading_settings(config: Path, flags: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of `read_dataset`, from the defaults, config.yaml, `config` and the flags."""
    from pydantic import ValidationError

    from topicap.data.settings import DatasetSettings
    from topicap.settings.files import merge, read_config

    section: dict[str, Any] = {}
    for file in (bundle.DEFAULT_CONFIG, config.with_name("config.yaml"), config):
        if file is config or file.is_file():
            section = merge(section, _dataset_section(read_config(file)))
    try:
        return DatasetSettings(**section | flags).reading
    except ValidationError as error:
        details = error.errors()[0]
        raise InputError(
            f"{config}: {'.'.join(map(str, ['dataset', *details['loc']]))}: {details['msg']}"
        ) from None


def config_for(dataset: Path) -> Path:
    """Return the file in ./config/ that names the dataset, or else the config that `init` would write."""
    from topicap.settings.files import read_config

    for file in sorted(Path("config").glob("*.yaml"), key=lambda file: file.name != PHOTOS_CONFIG.name):
        named = _dataset_section(read_config(file)).get("path") if Path("Snakefile").is_file() else None
        if named and Path(str(named)).expanduser().resolve() == dataset.expanduser().resolve():
            return file
    return PHOTOS_CONFIG


def _dataset_section(config: dict[str, Any]) -> dict[str, Any]:
    section = config.get("dataset")
    return section if isinstance(section, dict) else {}
