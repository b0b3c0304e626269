"""The runs that a config needs. Each stage's file has a function that adds its run, with its inputs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from topicap.io.digests import digest, path_digest
from topicap.io.errors import InputError
from topicap.pipeline.cache import DIGESTS, FINISHED, Run, S, hash_of, is_finished
from topicap.pipeline.stage import CHECKPOINT, Role, Stage
from topicap.settings.faults import require
from topicap.settings.rows import Row, Rows, all_rows
from topicap.settings.schema import Settings
from topicap.settings.trials import Trial


class Undecided(Exception):
    """A row takes the winner of a sweep that has not finished, so its runs are not known yet."""

    def __init__(self, sweep: Path) -> None:
        self.sweep = sweep


class Plan:
    def __init__(self, settings: Settings, faults: list[str] | None = None, guess: bool = False) -> None:
        """With `guess`, the first trial of an unfinished sweep stands in for its winner."""
        self.settings, self.faults, self.guess = settings, faults, guess
        self.sweeps: dict[str, Path] = {}  # those that have been planned, by name
        self.resolver = Rows(settings, self._winner)
        self.runs: dict[Path, Run] = {}
        self.digests = settings.work_dir / DIGESTS
        there = (f for rule in Stage.by_rule() for f in settings.work_dir.glob(f"{rule}/*-{'[0-9a-f]' * 12}"))
        self._folders = {hash_of(folder): folder for folder in sorted(there, key=_progress)}

    @cached_property
    def rows(self) -> dict[str, Row]:
        """For their names: here a sweep's first trial stands in for its winner."""
        return all_rows(self.settings)

    def row(self, name: str) -> Row:
        """It raises `Undecided` if the row waits for a sweep."""
        return self.resolver.named("row", require("row", name, self.rows))

    def _winner(self, name: str) -> Trial:
        from topicap.pipeline.stages.sweep import (  # which imports this module
            SweepStage,
            add_sweep,
            winner_in,
        )

        trials = self.stage(sweep := add_sweep(self, name), SweepStage).trials
        if self.is_finished(sweep):
            return trials[winner_in(sweep)]
        if not self.guess:
            raise Undecided(sweep)
        return trials[0]

    def add(
        self, stage: Stage, name: str, parts: Mapping[str, Any] | None = None, after: Sequence[Path] = ()
    ) -> Path:
        """The run's folder. One with its hash is used whatever its name, so equal runs share a folder."""
        parts = dict(parts or {})
        assert parts.keys() <= stage.inputs.keys()
        inputs = {key: hash_of(folder) for key, folder in stage.inputs.items()} | parts
        settings = stage.dump(Role.SETTING, exclude_defaults=True)
        found = digest([stage.rule, stage.version, settings, inputs])[:12]
        folder = self._folders.setdefault(found, self.settings.work_dir / stage.rule / f"{name}-{found}")
        self.runs.setdefault(folder, Run(stage, name, folder, parts, tuple(after)))
        return folder

    def stage(self, folder: Path, cls: type[S]) -> S:
        stage = self.runs[folder].stage
        assert isinstance(stage, cls)
        return stage

    def lineage(self, folders: Iterable[Path], within: Callable[[Path], bool] = bool) -> Iterator[Run]:
        """These runs and all that they are made from, each once, stopping at any that is not `within`."""
        waiting, seen = list(folders), set()
        while waiting:
            if (folder := waiting.pop()) not in seen and within(folder):
                seen.add(folder)
                waiting += self.runs[folder].needs.values()
                yield self.runs[folder]

    def is_finished(self, folder: Path) -> bool:
        stage = self.runs[folder].stage
        evaluated = stage.inputs.get(stage.evaluates)
        return is_finished(type(stage), folder, stage.inputs) and (
            not evaluated or self.is_finished(evaluated)
        )

    def unfinished(self, folders: Iterable[Path]) -> list[Run]:
        """The runs that jobs must make before all of these are finished."""
        return list(self.lineage(folders, lambda folder: not self.is_finished(folder)))

    def fault(self, message: str) -> None:
        """Stop or, where faults are gathered to be shown together, note it and let planning go on."""
        if self.faults is None:
            raise InputError(message)
        if message not in self.faults:
            self.faults.append(message)

    def content(self, key: str, path: Path, hint: str = "") -> str:
        """The digest of a file or folder that the config names under `key`."""
        if not path.exists():
            self.fault(f"{key}: there is no file or folder {path}. {hint}".strip())
            return ""
        return path_digest(path, self.digests)


def _progress(folder: Path) -> tuple[bool, bool, str]:
    """Of two folders with one hash, the one that has come further is used."""
    return (folder / FINISHED).exists(), (folder / CHECKPOINT).exists(), folder.name
