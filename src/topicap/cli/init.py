"""`topicap init`: create a project, which is a folder with a Snakefile and configs."""

import argparse
import json
import re
import shlex
from pathlib import Path
from typing import Any

from topicap import bundle
from topicap.cli.dataset_options import add_reading_arguments, context_advice, flags_of, reading_settings
from topicap.data.read import read_dataset
from topicap.io.base_model import is_local
from topicap.io.errors import InputError, some_of
from topicap.io.files import write_text

HELP = "create a project folder with a Snakefile and configs"
MANY_IMAGES = 1_000
SNAKEFILE = """\
from topicap import bundle
from topicap.settings.files import read_configs


# Each file overrides the one before it, key by key; --configfile and --config come last.
config.update(read_configs(bundle.DEFAULT_CONFIG, {files}, config))


include: bundle.FOLDER / "workflow" / "main.smk"


rule all:
    input:
        rules.table2.output,
        results.path("report.html"),
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--dataset", type=Path, metavar="PATH", help="your photographs and their captions")
    parser.add_argument(
        "--base", metavar="NAME", help="the pretrained model to tune: its name on the hub, or its folder"
    )
    add_reading_arguments(parser)


def run(args: argparse.Namespace) -> int:
    """Write the project's files. Its Snakefile includes the package's rules, so upgrades apply to it."""
    sources = [*bundle.FOLDER.glob("config/*.yaml"), *bundle.FOLDER.glob("profiles/*/*.yaml")]
    files = {source.relative_to(bundle.FOLDER).as_posix(): source.read_text("utf-8") for source in sources}
    configs = ["config/config.yaml"]
    flags = flags_of(args)
    if flags and not args.dataset:
        flag = next(iter(flags)).replace("_columns", "_column").replace("_", "-")
        raise InputError(f"--{flag} says how to read a dataset. Give --dataset too.")
    if args.base and not args.dataset:
        raise InputError("--base names the model to tune on your photographs. Give --dataset too.")
    if args.dataset:
        configs.append("config/photos.yaml")
        if args.base:
            files[configs[-1]] = _with_base(files[configs[-1]], args.base)
        files[configs[-1]] = _for_dataset(files[configs[-1]], args.dataset, flags, args.base)
    files["Snakefile"] = SNAKEFILE.format(files=", ".join(map(json.dumps, configs)))
    existing = [str(args.folder / name) for name in sorted(files) if (args.folder / name).exists()]
    if existing:
        raise InputError(f"Nothing was written, as these exist already: {some_of(existing)}.")
    try:
        for name, text in files.items():
            write_text(args.folder / name, text)
    except OSError as error:
        raise InputError(f"{args.folder} cannot be written to: {error.strerror}") from error
    options = "" if args.dataset else " --quiet --configfile config/demo.yaml"
    print(
        f"The settings are in {args.folder / configs[-1]}. To {'train' if args.dataset else 'run the demo'}:"
    )
    print(f"  cd {shlex.quote(str(args.folder))} && snakemake --cores 2{options}")
    return 0


def _with_base(config: str, name: str) -> str:
    """Check the base model without downloading its weights, and return the config's text with its name."""
    from topicap.models.vlm.base import unobtainable  # imported here because torch is slow to import

    if is_local(name):  # the project is another folder, so a relative path would not hold there
        name = str(Path(name).expanduser().resolve())
    error = unobtainable(name)
    if error:
        raise InputError(f"--base: {error}")
    backbone = json.dumps(f"pretrained:{name}", ensure_ascii=False)
    return re.sub('"pretrained:.*"', lambda _: backbone, config)


def _for_dataset(config: str, path: Path, flags: dict[str, Any], base: str | None) -> str:
    """Check the dataset, print what was found, and return the config's text with its path and flags."""
    from topicap.settings.project import photos_config  # Other commands start without pydantic.

    dataset = read_dataset(path, **reading_settings(photos_config(), flags), open_images=False)
    captions = sum(len(image.captions) for image in dataset.images)
    print(f"Found {len(dataset.images):,} images and {captions:,} captions in {dataset.root}.")
    for problem in dataset.all_problems:
        print(f"  {problem}")
    if not captions:
        message = f"Nothing was written, as {dataset.root} holds no image with a caption."
        if any("://" in image.file for image in dataset.missing):
            message += " Download the images into that folder; topicap does not fetch them."
        raise InputError(message)
    for line in context_advice(dataset.chosen.context_hints):
        print(f"{line}, or dataset.context_columns in config/photos.yaml.")
    downloads = "the models that it lacks" if base else "about 1.1 GB"
    print(f"Training first downloads {downloads}. `topicap estimate` in the project says how long it takes.")
    if len(dataset.images) > MANY_IMAGES:
        print(
            "Tuning the pretrained model on this many photographs can take hours on a CPU, and a few hundred "
            "are enough for it. To save time, set `dataset.limit` or `rows: [aoanet-xe, nearest]` in "
            "config/photos.yaml."
        )
    keys = {**flags, "path": str(path.expanduser().resolve())}
    lines = "\n".join(f"  {key}: {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items())
    return re.sub(r"(?m)^  path: \S+", lambda _: lines, config)
