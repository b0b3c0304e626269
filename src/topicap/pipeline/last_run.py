"""The config with which the workflow last started in this folder, for the commands that look at its work."""

import json
from pathlib import Path

from topicap.io.errors import InputError
from topicap.io.files import read_stored_json, write_json
from topicap.pipeline.config.faults import validate
from topicap.pipeline.config.schema import Settings

FORMAT = 1
FILE = Path(".snakemake", "topicap-last-run.json")


def remember(settings: Settings) -> None:
    write_json(FILE, {"format": FORMAT, "config": json.loads(settings.model_dump_json())})


def last_settings() -> Settings:
    if not FILE.is_file():
        raise InputError(
            "The workflow has not run in this folder. Run it first, or go to the folder in which it ran."
        )
    return validate(Settings, read_stored_json(FILE, FORMAT)["config"])
