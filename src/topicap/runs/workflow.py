"""What the Snakefile asks of the library: file patterns, each job's inputs, and the start of a run."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from topicap.files import read_stored_json
from topicap.report.view import View, describe_view, mark_view, set_aside_other_dataset
from topicap.runs.artefact import FORMAT, SETTINGS, Artefact
from topicap.runs.job import reporting
from topicap.runs.plan import CORENLP, Plan
from topicap.settings.load import load_settings, select_rows

log = logging.getLogger(__name__)


class Work:
    """The rules' side of `work/`. It needs no plan, so a cluster job can use it whatever the config says."""

    def __init__(self, folder: Path, threads: int, planned: Mapping[str, Artefact]) -> None:
        self.folder, self.threads, self.planned = folder, threads, planned
        self.corenlp = str(folder / CORENLP)

    def marker(self, artefact: str) -> str:
        return str(self.folder / artefact / "done")

    def done(self, stage: str) -> str:
        return self.marker(f"{stage}/{{run,[^/]+}}")

    def log(self, stage: str, name: str = "{run}") -> str:
        return str(self.folder / "logs" / stage / f"{name}.log")

    def needs(self, stage: str) -> Callable[[Any], list[str]]:
        def inputs(wildcards: Any) -> list[str]:
            name = f"{stage}/{wildcards.run}"
            if name in self.planned:
                return [self.marker(source.folder) for source in self.planned[name].inputs.values()]
            frozen = read_stored_json(self.folder / name / SETTINGS, FORMAT)
            return [self.marker(source) for source in frozen["inputs"].values()]

        return inputs


class Results:
    """The rules' side of `results/`."""

    def __init__(self, folder: Path, work: Work, view: View | None) -> None:
        self.folder, self.work, self.view = folder, work, view
        self.rows = {row["name"]: row for row in view["rows"]} if view else {}
        self.stamp = [str(mark_view(folder, view))] if view else []
        self.table = str(folder / "table2.csv")
        self.model = str(folder / "models" / "{row,[^/]+}")
        self.models = [str(folder / "models" / name) for name in self.rows]
        self.runs = [
            work.marker(run) for row in self.rows.values() for run in row["captions"] + row["scores"]
        ]

    def row(self, wildcards: Any) -> Mapping[str, Any]:
        return self.rows[wildcards.row]

    def model_parts(self, wildcards: Any) -> list[str]:
        row = self.row(wildcards)
        return [self.work.marker(part) for part in (row["captioner"], *row["backbones"].values())]

    def start(self) -> None:
        """Called once before the first job, and never in a dry run."""
        with reporting():
            for artefact in self.work.planned.values():
                artefact.freeze(self.work.folder)
            if self.view:
                for reason in self.view["left_out"]:
                    log.warning(f"Left out of the table: {reason}.")
                set_aside_other_dataset(self.folder, self.view)


def open_workflow(config: Mapping[str, Any], main_process: bool) -> tuple[Work, Results]:
    """Check the config and plan its rows. A cluster job does neither: the config may have changed since."""
    if not main_process:
        work = Work(Path(str(config["work_dir"])).expanduser(), 1, {})
        return work, Results(Path(str(config["results_dir"])), work, None)
    with reporting():
        settings = load_settings(config)
        plan, rows = Plan(settings), select_rows(settings)
        wanted = [plan.scores(row, seed) for row in rows for seed in settings.seeds]
        planned = {artefact.folder: artefact for last in wanted for artefact in last.lineage()}
        work = Work(settings.work_dir, settings.compute.threads, planned)
        return work, Results(settings.results_dir, work, describe_view(plan, rows))
