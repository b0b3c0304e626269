"""Deciding which runs in `work/` are still wanted, from the records of the project's configs.

A run is unused only when the records show which config made it, and every config that ever asked for it has
since run to its end without it or has been forgotten. In any doubt the run is kept.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from topicap.io.errors import InputError, some_of
from topicap.io.files import read_json_or_empty
from topicap.pipeline.cache import SETTINGS, hash_of, is_running, run_name, stored_inputs
from topicap.pipeline.config_history import (
    ConfigRecord,
    paths_named_in,
    read_records,
    stored_settings,
    this_project,
)
from topicap.pipeline.plan import Undecided
from topicap.pipeline.registry import make_plan
from topicap.pipeline.results import PAPER_RESULTS, add_result
from topicap.pipeline.stages.dataset import DatasetStage
from topicap.pipeline.stages.scores import add_scores
from topicap.pipeline.stages.sweep import SweepStage, add_sweep

THIS_CONFIG, OTHER_DATASET, NOT_RECORDED, UNUSED = "this config", "another dataset", "not recorded", "unused"
NAMED, RUNNING, INPUT = "named in a config", "a running job", "a run that is kept"


class Use(NamedTuple):
    """Why a run is kept, or why it is not."""

    belongs: str  # the column "belongs to" of `topicap runs`
    why_unused: str = ""


@dataclass
class NeededRuns:
    """The runs that any target of a config could ask for today, as far as they can be planned."""

    names: dict[str, str] = field(default_factory=dict)  # each run's name in this config, by its hash
    error: str = ""
    has_undecided_sweep: bool = False


class Usage:
    """The configs that have used a work folder, and which of its runs each of them still needs."""

    def __init__(self, last_config: Mapping[str, Any]) -> None:
        self.work_dir = Path(last_config["work_dir"])
        self.records = read_records(self.work_dir)
        self._project = this_project(self.work_dir)
        self._own_records = [r for r in self.records if r.project == self._project and not r.forgotten]
        self._needed = {
            r.id: _plan_every_target(r.config, r.results, self.work_dir) for r in self._own_records
        }
        last = [record for record in self.records if record.config == last_config]
        if last:
            wanted = [self._needed[record.id].names for record in last if record.id in self._needed]
            self.last_names = {key: name for names in wanted for key, name in names.items()}
        else:
            self.last_names = _plan_every_target(last_config, [], self.work_dir).names

    def doubt_about(self, record: ConfigRecord) -> str:
        """Return why the config's current needs are unknown, or an empty string if they are known."""
        if record.project != self._project:
            return f"it runs in another folder, {(self.work_dir.resolve() / record.project).resolve()}"
        needed = self._needed[record.id]
        if changed := record.changed_files():
            return f"{some_of(changed)} changed or was removed since it last ran"
        if needed.error:
            return f"it cannot be planned now ({' '.join(needed.error.split())})"
        if needed.has_undecided_sweep and any(r.startswith(f"{SweepStage.rule}/") for r in record.asked_for):
            return "one of its sweeps is not finished"
        if not record.finished:
            return "it has not run to its end"
        if not _hashes(record.latest) <= needed.names.keys():
            return "its data or the software changed since it last ran"
        return ""

    def of_runs(self, folders: Sequence[Path]) -> dict[Path, Use]:
        """Return the use of each run. Of several reasons to keep a run, the first that is found is given."""
        kept: dict[str, str] = {}
        for belongs, hashes in self._claims(folders):
            for key in hashes:
                kept.setdefault(key, belongs)
        waiting = [folder for folder in folders if hash_of(folder) in kept]
        while waiting:
            for source in stored_inputs(waiting.pop()).values():
                if hash_of(source) not in kept:
                    kept[hash_of(source)] = INPUT
                    waiting.append(source)
        return {
            folder: Use(kept[hash_of(folder)]) if hash_of(folder) in kept else self._unused(folder)
            for folder in folders
        }

    def _claims(self, folders: Sequence[Path]) -> Iterator[tuple[str, Iterable[str]]]:
        """Yield each reason to keep runs, with the hashes of those runs."""
        active = [record for record in self.records if not record.forgotten]
        yield THIS_CONFIG, self.last_names
        for record in self._own_records:
            yield f"config {record.id}", self._needed[record.id].names
        pictures = {run_name(folder): _pictures_of(folder) for folder in folders}
        for record in active:
            others = [run for run in record.asked_for if pictures.get(run) not in (None, record.pictures)]
            yield OTHER_DATASET, _hashes(others)
        for record in filter(self.doubt_about, active):
            yield f"config {record.id}", _hashes(record.asked_for)
        created = {run for record in self.records for run in record.created}
        yield NOT_RECORDED, _hashes(pictures.keys() - created)
        yield NAMED, map(hash_of, self._named_runs(folders))
        yield RUNNING, map(hash_of, filter(is_running, folders))

    def _named_runs(self, folders: Sequence[Path]) -> Iterator[Path]:
        """Yield the runs that a config names by their path, whether or not that config has ever run."""
        paths = {path for record in self._own_records for path in paths_named_in(record.config)}
        named_folders = {folder for path in paths for folder in (path, *path.parents)}
        files = {Path(name) for record in self._own_records for name in record.files}
        files.update(file for place in (Path(), Path("config")) for file in place.glob("*.y*ml"))
        texts = [str(record.config) for record in self.records if not record.forgotten]
        texts += [file.read_text("utf-8", errors="replace") for file in files if file.is_file()]
        for folder in folders:
            if folder.resolve() in named_folders or any(folder.name in text for text in texts):
                yield folder

    def _unused(self, folder: Path) -> Use:
        reasons = [
            f"`{record.command}` "
            + ("was forgotten" if record.forgotten else "has changed and no longer needs them")
            for record in self.records
            if run_name(folder) in record.asked_for
        ]
        return Use(UNUSED, "; ".join(reasons))


def _hashes(runs: Iterable[str]) -> set[str]:
    return {hash_of(Path(run)) for run in runs}


def _pictures_of(folder: Path) -> str | None:
    """Return the digest of the pictures that a run was made from. A backbone, for example, has none."""
    if folder.parent.name == DatasetStage.rule:
        return read_json_or_empty(folder / SETTINGS).get("settings", {}).get("pictures")
    inputs = stored_inputs(folder)
    sources = [inputs["dataset"]] if "dataset" in inputs else inputs.values()
    return next(filter(None, map(_pictures_of, sources)), None)


def _plan_every_target(config: Mapping[str, Any], results: Sequence[str], work_dir: Path) -> NeededRuns:
    """Plan all of a config's models, even those that `rows` leaves out, its sweeps and its results."""
    needed = NeededRuns()
    try:
        plan = make_plan(stored_settings({**config, "work_dir": str(work_dir)}), errors=[])
        for name in (*plan.settings.rows, *plan.rows):
            for seed in plan.settings.seeds:
                try:
                    add_scores(plan, plan.row(name), seed)
                except Undecided:
                    needed.has_undecided_sweep = True
        for name in plan.settings.sweeps:
            with suppress(Undecided):
                add_sweep(plan, name)
        for name in (*results, *PAPER_RESULTS):
            with suppress(InputError, Undecided):  # A result that this config cannot make needs nothing.
                add_result(plan, name)
    except InputError as error:
        return NeededRuns(error=str(error))
    needed.names = {hash_of(folder): run.name for folder, run in plan.runs.items()}
    needed.error = plan.errors[0] if plan.errors else ""
    return needed
