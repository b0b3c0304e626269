"""The config with which the workflow last started in this folder, for the commands that look at its work."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from topicap.io.errors import InputError
from topicap.io.files import read_stored_json, write_json
from topicap.settings.faults import validate
from topicap.settings.schema import Settings

FORMAT = 1
FILE = Path(".snakemake", "topicap-last-run.json")


def remember(settings: Settings) -> None:
    write_json(FILE, {"format": FORMAT, "config": settings.model_dump(mode="json")})


def last_config() -> dict[str, Any]:
    """Return the config that ran last as it is stored, without checking it."""
    if not FILE.is_file():
        raise InputError(
            "The workflow has not run in this folder. Run it first, or go to the folder in which it ran."
        )
    return read_stored_json(FILE, FORMAT)["config"]


def last_settings() -> Settings:
    return stored_settings(last_config())


def stored_settings(config: Mapping[str, Any]) -> Settings:
    """Turn a config that this or an earlier release stored into settings."""
    return validate(Settings, config)
