"""What the Snakefile asks of the library: file patterns, each job's inputs, and the start of a run.

Planning is lazy. Only the targets that were asked for are planned, so a text stage needs no images.
"""

import logging
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from topicap.io.errors import InputError
from topicap.io.files import read_stored_json, write_text
from topicap.pipeline.artefact import FINISHED, FORMAT, SETTINGS, SEVERAL_GPUS, Artefact
from topicap.pipeline.catalogue import PAPER_RESULTS, describe
from topicap.pipeline.config.files import check_configs
from topicap.pipeline.config.load import load_settings
from topicap.pipeline.last_run import remember
from topicap.pipeline.plan import CORENLP, Plan
from topicap.pipeline.preflight import machine_faults, require_all
from topicap.pipeline.view import View, set_aside_other_dataset
from topicap.runtime.reporting import reporting
from topicap.runtime.settings import ComputeSettings

log = logging.getLogger(__name__)
NOW = ".views/now"  # touched whenever the Snakefile is read


class Work:
    """The rules' side of `work/`. It needs no plan, so a cluster job can use it whatever the config says."""

    def __init__(self, folder: Path, compute: ComputeSettings | None) -> None:
        self.folder, self.compute = folder, compute
        self.planned: dict[str, Artefact] = {}
        self.corenlp = str(folder / CORENLP)

    def marker(self, artefact: str) -> str:
        return str(self.folder / artefact / "done")

    def done(self, stage: str) -> str:
        return self.marker(f"{stage}/{{run,[^/]+}}")

    def log(self, stage: str, name: str = "{run}") -> str:
        return str(self.folder / "logs" / stage / f"{name}.log")

    def _compute(self, stage: str, run: str) -> ComputeSettings:
        if self.compute:
            return self.compute
        frozen = read_stored_json(self.folder / stage / run / SETTINGS, FORMAT)
        return ComputeSettings(**frozen["context"]["compute"])

    def threads(self, stage: str) -> Callable[[Any], int]:
        return lambda wildcards: self._compute(stage, wildcards.run).threads

    def gpus(self, stage: str) -> Callable[[Any], int]:
        def wanted(wildcards: Any) -> int:
            compute = self._compute(stage, wildcards.run)
            return 0 if compute.device == "cpu" else compute.gpus if stage in SEVERAL_GPUS else 1

        return wanted

    def needs(self, stage: str) -> Callable[[Any], list[str]]:
        return lambda wildcards: self._inputs(f"{stage}/{wildcards.run}")

    def _inputs(self, name: str) -> list[str]:
        """A finished artefact keeps the inputs that it was made from, while they exist.

        Today's may differ in a part that it does not read, and Snakemake would start a job for that.
        """
        finished = (self.folder / name / FINISHED).exists()
        if name in self.planned and not finished:
            return [self.marker(source.folder) for source in self.planned[name].needs.values()]
        with reporting():
            if self.compute and not (self.folder / name).exists():
                raise InputError(
                    f"{self.marker(name)} is no target. Ask for a file under the results folder, "
                    f"with `--until {name.partition('/')[0]}` to stop at that stage."
                )
            frozen = read_stored_json(self.folder / name / SETTINGS, FORMAT)
        markers = [self.marker(source) for source in frozen["inputs"].values()]
        return [marker for marker in markers if not finished or Path(marker).exists()]


class Results:
    """The rules' side of `results/`. A result's name is its path there, and may hold a rule's wildcards."""

    def __init__(self, folder: Path, work: Work, plan: Plan | None, is_dry: Callable[[], bool]) -> None:
        self.folder, self.work, self.plan, self.is_dry = folder, work, plan, is_dry
        self.views: dict[str, View] = {}

    def path(self, name: str) -> str:
        return str(self.folder / name)

    def of_paper(self, paper: str) -> list[str]:
        return [self.path(name) for name in PAPER_RESULTS if name.startswith(f"{paper}/")]

    def models(self, wildcards: Any) -> list[str]:
        return [self.path(f"models/{row}") for row in self.plan.settings.rows] if self.plan else []

    def needs(self, name: str, ancient: Callable[[str], str]) -> Callable[[Any], list[str]]:
        """A result's artefacts, and a file that is newer than the result if that shows anything else.

        Going back to an earlier config makes no artefact newer, and Snakemake's own record of parameters is
        lost with `.snakemake/`. Without that file an out-of-date table could pass for the current one.
        """

        def inputs(wildcards: Any) -> list[str]:
            view, now = self._view(name.format(**wildcards)), self.path(NOW)
            markers = [self.work.marker(artefact.folder) for artefact in view.artefacts]
            return [*markers, ancient(now) if view.is_shown else now]

        return inputs

    def recipe(self, name: str) -> Callable[[Any], dict[str, Any]]:
        """What the result's job is told: the function that writes it, and that function's arguments."""
        return lambda wildcards: self._view(name.format(**wildcards)).recipe

    def _view(self, name: str) -> View:
        assert self.plan, "results are written by local rules"
        if name not in self.views:
            with reporting():
                self.views[name] = describe(self.plan, name)
                if self.is_dry():  # a real run names these with all else that it lacks, when it starts
                    require_all(self.plan.faults or [])
            for last in self.views[name].artefacts:
                self.work.planned.update({artefact.folder: artefact for artefact in last.lineage()})
        return self.views[name]

    def start(self) -> None:
        """Called once before the first job, and never in a dry run."""
        if not (self.plan and self.views):
            return
        work_dir = self.work.folder
        to_build = {
            artefact.folder: artefact
            for view in self.views.values()
            for last in view.artefacts
            for artefact in last.lineage(lambda artefact: not artefact.is_finished(work_dir))
        }
        with reporting():
            checked = list(to_build.values()) if self.plan.settings.compute.preflight else []
            require_all([*(self.plan.faults or []), *machine_faults(self.plan, checked)])
            for artefact in to_build.values():
                artefact.freeze(work_dir)
            if any(artefact.stage == "scores" for artefact in to_build.values()):
                for reason in self.plan.left_out.values():
                    log.warning(f"Left out of the scores: {reason}.")
            set_aside_other_dataset(self.folder, self.plan.data)
            remember(self.plan.settings)


def open_workflow(
    config: Mapping[str, Any],
    main_process: bool,
    files: Iterable[str] = (),
    is_dry: Callable[[], bool] = bool,
) -> tuple[Work, Results]:
    """Check the config. A cluster job does not: the config may have changed since it was submitted."""
    if not main_process:
        work = Work(Path(str(config["work_dir"])).expanduser(), None)
        return work, Results(Path(str(config["results_dir"])), work, None, is_dry)
    with reporting():
        check_configs(files)
        settings = load_settings(config)
        write_text(settings.results_dir / NOW, "")
    work = Work(settings.work_dir, settings.compute)
    return work, Results(settings.results_dir, work, Plan(settings, faults=[]), is_dry)
