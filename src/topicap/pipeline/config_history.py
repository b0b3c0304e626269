"""The records of which config ran last, and of the runs that each config has asked for.

A config is identified by its command: the Snakefile, the `--configfile` files and the `--config` values.
Editing a file changes the state of a config, while giving other files or values makes another config.
"""

import json
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from filelock import FileLock

from topicap.io.digests import content_digest, digest
from topicap.io.errors import InputError
from topicap.io.files import read_json_or_empty, read_stored_json, write_json
from topicap.pipeline.cache import run_name
from topicap.pipeline.plan import Plan
from topicap.pipeline.stages.dataset import data_of
from topicap.settings.errors import validate
from topicap.settings.load import strings_in
from topicap.settings.schema import Settings

FORMAT = 1
CONFIGS = "configs"  # the folder of `work/` that holds the records
LAST_RUN = Path(".snakemake", "topicap-last-run.json")  # read by `topicap table` and `topicap runs`


@dataclass(frozen=True)
class Command:
    """The part of a `snakemake` command that chooses the config."""

    text: str
    files: dict[str, str]  # the digest of each file that the config was read from

    @classmethod
    def of(
        cls,
        snakefile: str | Path,
        config_files: Sequence[str | Path],
        overrides: Mapping[str, Any],
        files_read: Iterable[Path],
    ) -> "Command":
        """Describe a command. Overrides of `compute` are left out, because they change no run."""
        words = ["snakemake"]
        if _shortened(snakefile) != "Snakefile":
            words += ["--snakefile", _shortened(snakefile)]
        if config_files:
            words += ["--configfile", *map(_shortened, config_files)]
        values = [
            f"{key}={json.dumps(value, sort_keys=True, default=str)}"
            for key, value in sorted(overrides.items())
            if key != "compute"
        ]
        if values:
            words += ["--config", *values]
        files = [Path(_shortened(file)) for file in (snakefile, *files_read)]
        return cls(shlex.join(words), {str(file): _file_digest(file) for file in files})


@dataclass
class ConfigRecord:
    """What one config has asked for. Runs are named as `<stage>/<folder>`."""

    command: str
    project: str  # the folder in which it runs, relative to `work/`, which several projects may share
    files: dict[str, str] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)  # as it was when it last ran
    pictures: str = ""  # the digest of its dataset's pictures at that time
    latest: list[str] = field(default_factory=list)  # the runs that it then asked for
    finished: bool = False  # whether all of those were made
    forgotten: bool = False  # the user has said that they no longer need it
    results: list[str] = field(default_factory=list)  # every result that it has asked for
    asked_for: list[str] = field(default_factory=list)  # every run that it has asked for
    created: list[str] = field(default_factory=list)  # the runs in `asked_for` that did not exist before

    @property
    def id(self) -> str:
        return digest([self.project, self.command])[:8]

    def changed_files(self) -> list[str]:
        """Return the config's files that were edited or removed since it last ran."""
        return [name for name, then in self.files.items() if _file_digest(Path(name)) != then]

    def path_in(self, work_dir: Path) -> Path:
        return work_dir / CONFIGS / f"{self.id}.json"

    def save(self, work_dir: Path) -> None:
        write_json(self.path_in(work_dir), {"format": FORMAT, **asdict(self)})

    @classmethod
    def load(cls, path: Path) -> "ConfigRecord":
        stored = read_stored_json(path, FORMAT)
        return cls(**{own.name: stored[own.name] for own in fields(cls) if own.name in stored})


def record_config(command: Command, plan: Plan, results: Iterable[str], finished: bool = False) -> None:
    """Add the plan's runs to the config's record. Call it before the folders of new runs are made."""
    work_dir = plan.settings.work_dir
    record = ConfigRecord(command.text, this_project(work_dir))
    path = record.path_in(work_dir)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(".lock")):
        if read_json_or_empty(path):  # A damaged record is replaced.
            record = ConfigRecord.load(path)
        record.files = command.files
        record.config = plan.settings.model_dump(mode="json")
        record.pictures = data_of(plan).pictures
        record.latest = sorted(map(run_name, plan.runs))
        record.finished = finished
        record.forgotten = False
        record.results = sorted({*record.results, *results})
        record.asked_for = sorted({*record.asked_for, *record.latest})
        record.created = sorted({*record.created, *(run_name(run) for run in plan.runs if not run.exists())})
        record.save(work_dir)


def read_records(work_dir: Path) -> list[ConfigRecord]:
    records = map(ConfigRecord.load, (work_dir / CONFIGS).glob("[!.]*.json"))
    return sorted(records, key=lambda record: (record.project, record.command))


def this_project(work_dir: Path) -> str:
    """Return the current folder relative to `work/`, which identifies a project among those that share it."""
    return os.path.relpath(Path.cwd(), work_dir.resolve())


def save_last_config(settings: Settings) -> None:
    write_json(LAST_RUN, {"format": FORMAT, "config": settings.model_dump(mode="json")})


def last_config() -> dict[str, Any]:
    """Return the config that ran last as it is stored, without checking it."""
    if not LAST_RUN.is_file():
        raise InputError(
            "The workflow has not run in this folder. Run it first, or go to the folder in which it ran."
        )
    return read_stored_json(LAST_RUN, FORMAT)["config"]


def last_settings() -> Settings:
    return stored_settings(last_config())


def stored_settings(config: Mapping[str, Any]) -> Settings:
    """Return the settings of a config that this or an earlier release stored."""
    return validate(Settings, config)


def paths_named_in(config: Mapping[str, Any]) -> set[Path]:
    """Return the existing files and folders that a config's values name, such as a `start_from` folder."""
    values = set(strings_in(config))
    paths = {os.path.expanduser(value) for value in values}  # noqa: PTH111 (pathlib raises on "~word")
    return {Path(path).resolve() for path in paths if os.path.exists(path)}  # noqa: PTH110 (and on long text)


def _shortened(path: str | Path) -> str:
    """Make a path within the project relative, so that the project can be moved."""
    absolute = Path(os.path.normpath(Path(path).absolute()))
    return str(absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else absolute)


def _file_digest(path: Path) -> str:
    return content_digest(path) if path.is_file() else ""
