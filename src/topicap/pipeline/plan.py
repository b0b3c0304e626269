"""The graph of runs that a config needs. Each stage's file has an `add_<stage>` function that adds a run."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from topicap.io.digests import digest, path_digest
from topicap.io.errors import InputError
from topicap.pipeline.cache import DIGESTS, FINISHED, Run, S, hash_of, is_finished
from topicap.pipeline.stage import CHECKPOINT, Role, Stage
from topicap.settings.errors import require
from topicap.settings.rows import Row, Rows, all_rows
from topicap.settings.schema import Settings
from topicap.settings.trials import Trial

HASH_DIGITS = 12


class Undecided(Exception):
    """Raised for a row that uses the winner of an unfinished sweep, so that its runs are not known yet."""

    def __init__(self, sweep: Path) -> None:
        self.sweep = sweep


class Plan:
    """The runs that have been planned so far. `registry.make_plan` makes one.

    If `errors` is a list, errors in the user's input are collected there and not raised. With `guess`, the
    first trial of an unfinished sweep stands in for its winner. `find_winner` returns a sweep's winner; it is
    passed in because it plans that sweep's runs, and the stages import this module.
    """

    def __init__(
        self,
        settings: Settings,
        errors: list[str] | None,
        guess: bool,
        *,
        find_winner: Callable[["Plan", str], Trial],
    ) -> None:
        self.settings, self.errors, self.guess = settings, errors, guess
        self.sweeps: dict[str, Path] = {}  # the folder of each planned sweep, by its name
        self.resolver = Rows(settings, partial(find_winner, self))
        self.runs: dict[Path, Run] = {}
        self.digests = settings.work_dir / DIGESTS
        existing = settings.work_dir.glob("*/*-" + "[0-9a-f]" * HASH_DIGITS)
        self._folders = {(f.parent.name, hash_of(f)): f for f in sorted(existing, key=_progress)}

    @cached_property
    def rows(self) -> dict[str, Row]:
        """Return every row by its name, with a sweep's first trial in place of its winner."""
        return all_rows(self.settings)

    def row(self, name: str) -> Row:
        """Return the named row, or raise `Undecided` if it waits for a sweep."""
        return self.resolver.named("row", require("row", name, self.rows))

    def add(
        self, stage: Stage, name: str, parts: Mapping[str, Any] | None = None, after: Sequence[Path] = ()
    ) -> Path:
        """Add a run and return its folder. Runs with the same hash share a folder, whatever their names.

        `Run` describes `parts` and `after`.
        """
        parts = dict(parts or {})
        assert parts.keys() <= stage.inputs.keys()
        inputs = {key: hash_of(folder) for key, folder in stage.inputs.items()} | parts
        settings = stage.dump(Role.SETTING, exclude_defaults=True)
        run_hash = digest([stage.rule, stage.version, settings, inputs])[:HASH_DIGITS]
        new_folder = self.settings.work_dir / stage.rule / f"{name}-{run_hash}"
        folder = self._folders.setdefault((stage.rule, run_hash), new_folder)
        self.runs.setdefault(folder, Run(stage, name, folder, parts, tuple(after)))
        return folder

    def stage(self, folder: Path, cls: type[S]) -> S:
        """Return the stage of a planned run, which must be a `cls`."""
        stage = self.runs[folder].stage
        assert isinstance(stage, cls)
        return stage

    def lineage(self, folders: Iterable[Path], within: Callable[[Path], bool] = bool) -> Iterator[Run]:
        """Yield these runs and their ancestors, each once. Stop at a run for which `within` is false."""
        waiting, seen = list(folders), set()
        while waiting:
            folder = waiting.pop()
            if folder not in seen and within(folder):
                seen.add(folder)
                waiting += self.runs[folder].needs.values()
                yield self.runs[folder]

    def is_finished(self, folder: Path) -> bool:
        """Return whether the run is finished, and so is the run that it evaluates, if any."""
        stage = self.runs[folder].stage
        evaluated = stage.inputs.get(stage.evaluates)
        return is_finished(type(stage), folder, stage.inputs) and (
            not evaluated or self.is_finished(evaluated)
        )

    def unfinished(self, folders: Iterable[Path]) -> list[Run]:
        """Return the runs that jobs must still make for all of these to be finished."""
        return list(self.lineage(folders, lambda folder: not self.is_finished(folder)))

    def add_error(self, message: str) -> None:
        """Report an error in the user's input: raise it, or collect it if this plan collects errors."""
        if self.errors is None:
            raise InputError(message)
        if message not in self.errors:
            self.errors.append(message)

    def content(self, key: str, path: Path, hint: str = "") -> str:
        """Return the digest of a file or folder that the config names under `key`."""
        if not path.exists():
            self.add_error(f"{key}: there is no file or folder {path}. {hint}".strip())
            return ""
        return path_digest(path, self.digests)


def _progress(folder: Path) -> tuple[bool, bool, str]:
    """Return a sort key that puts last, of two folders with one hash, the one that has come further."""
    return (folder / FINISHED).exists(), (folder / CHECKPOINT).exists(), folder.name
