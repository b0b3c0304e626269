"""Find the config of the project in the current folder, for the commands that run outside Snakemake."""

import io
import tokenize
from ast import literal_eval
from itertools import pairwise
from pathlib import Path
from typing import Any

from topicap import bundle
from topicap.io.errors import InputError
from topicap.io.text import read_text
from topicap.settings.files import read_config, read_configs

SNAKEFILE = Path("Snakefile")


def project_config(*config_files: Path) -> dict[str, Any]:
    """Return the config that `snakemake --configfile <config_files>` would use in this folder."""
    return read_configs(bundle.DEFAULT_CONFIG, *_files_in_snakefile(), *config_files)


def config_for_dataset(dataset: Path) -> tuple[dict[str, Any], Path]:
    """Return the config with which this dataset would be run, and the file in it that names the dataset.

    That is one of the Snakefile's files, or else another file in `config/`. If no file names the dataset, it
    is the config that `topicap init --dataset` would write.
    """
    own = _files_in_snakefile()
    others = sorted(Path("config").glob("*.yaml")) if SNAKEFILE.is_file() else []
    for file in [*reversed(own), *others]:
        section = read_config(file).get("dataset")
        path = section.get("path") if isinstance(section, dict) else None
        if path and Path(str(path)).expanduser().resolve() == dataset.expanduser().resolve():
            return (project_config() if file in own else project_config(file)), file
    return photos_config(), bundle.PHOTOS_CONFIG


def photos_config() -> dict[str, Any]:
    """Return the config of a new project for a user's own photographs."""
    return read_configs(bundle.DEFAULT_CONFIG, bundle.PHOTOS_CONFIG)


def _files_in_snakefile() -> list[Path]:
    """Return the file names that the Snakefile passes to `read_configs`, without running the Snakefile."""
    if not SNAKEFILE.is_file():
        return []
    try:
        tokens = list(tokenize.generate_tokens(io.StringIO(read_text(SNAKEFILE)).readline))
    except (tokenize.TokenError, SyntaxError) as error:
        raise InputError(f"{SNAKEFILE.resolve()} has a syntax error: {error.args[0]}") from None
    files = []
    depth = 0  # of brackets, counted from the call's opening one
    for previous, token in pairwise(tokens):
        if token.string in ("(", "[", "{") and (depth or previous.string == "read_configs"):
            depth += 1
        elif token.string in (")", "]", "}") and depth:
            depth -= 1
        elif depth == 1 and token.string.startswith(('"', "'")):
            files.append(Path(literal_eval(token.string)))
    return files
