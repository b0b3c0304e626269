"""What `inspect` and `init` share: the flags and the config that say how to read a dataset."""

import argparse
from pathlib import Path
from typing import Any

from topicap import bundle
from topicap.io.errors import InputError

PHOTOS_CONFIG = bundle.FOLDER / "config" / "photos.yaml"  # what `init --dataset` gives a project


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
    parser.add_argument("--encoding", metavar="NAME", help="of the caption files, such as utf-8 or cp1254")


def flags_of(args: argparse.Namespace) -> dict[str, Any]:
    """Those that were given, under their keys in the config's `dataset` section."""
    from topicap.data.settings import known_encoding  # here, so that other commands start without pydantic

    try:
        args.encoding and known_encoding(args.encoding)
    except ValueError as error:
        raise InputError(f"--encoding: {args.encoding} {error}.") from None
    keys = ("splits", "image_column", "caption_column", "group_column", "encoding")
    return {key: value for key in keys if (value := getattr(args, key, None))}


def reading_settings(config: Path, flags: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `read_dataset` in a run with this config on top of the config.yaml beside it."""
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
        fault = error.errors()[0]
        raise InputError(
            f"{config}: {'.'.join(map(str, ['dataset', *fault['loc']]))}: {fault['msg']}"
        ) from None


def config_for(dataset: Path) -> Path:
    """The config in this folder that names the dataset, or else the one that `init` would write."""
    from topicap.settings.files import read_config

    for file in sorted(Path("config").glob("*.yaml"), key=lambda file: file.name != PHOTOS_CONFIG.name):
        named = _dataset_section(read_config(file)).get("path") if Path("Snakefile").is_file() else None
        if named and Path(str(named)).expanduser().resolve() == dataset.expanduser().resolve():
            return file
    return PHOTOS_CONFIG


def _dataset_section(config: dict[str, Any]) -> dict[str, Any]:
    return section if isinstance(section := config.get("dataset"), dict) else {}
