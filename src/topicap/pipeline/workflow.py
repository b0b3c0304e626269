"""The functions that the Snakemake rules call: for paths, inputs and resources, and at the start and end.

Planning is lazy. Only the targets that were asked for are planned, so a text stage needs no images.
"""

import logging
import os
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from topicap.io.errors import InputError
from topicap.io.files import read_json_or_empty, write_text
from topicap.io.progress import QUIET
from topicap.pipeline.cache import MARKER, SETTINGS, Run, divergence, has_whole_files, stored_inputs
from topicap.pipeline.config_history import Command, record_config, save_last_config
from topicap.pipeline.hooks import SnakemakeMessages, is_quiet
from topicap.pipeline.plan import Plan, Undecided
from topicap.pipeline.preflight import machine_errors, needs_gpu, require_all
from topicap.pipeline.registry import STAGES, make_plan
from topicap.pipeline.results import add_result, of_paper, sweeps_to_run
from topicap.pipeline.results.closing import closing_words
from topicap.pipeline.results.models import exported_by_default
from topicap.pipeline.results.result import Result
from topicap.pipeline.results.stale import clear_stale_results
from topicap.pipeline.stage import TorchStage
from topicap.pipeline.stages.captioner import CaptionerStage
from topicap.pipeline.stages.sweep import SweepStage
from topicap.runtime.gpu_sharing import BUDGET, GpuBudget, plan_budget
from topicap.runtime.nvidia import gpu_memories
from topicap.runtime.reporting import reporting
from topicap.runtime.settings import ComputeSettings
from topicap.runtime.signals import WATCHED_FILE, Supervisor, unlock_after_kill
from topicap.settings.files import check_configs, files_read
from topicap.settings.load import load_settings

log = logging.getLogger(__name__)
NOW = ".snakemake/topicap-now"  # newer than every result, as it is written whenever the Snakefile is read
Files = Callable[[Any], list[str]]  # a Snakemake input function, which is given a job's wildcards


class Work:
    """Paths, inputs and resources for the rules that write to `work/`.

    It needs no plan. In a cluster job it reads each run's `settings.json`, as the config may have changed.
    """

    def __init__(self, folder: Path, compute: ComputeSettings | None) -> None:
        self.folder, self.compute = folder, compute
        self.to_make: dict[str, Run] = {}  # by folder name
        self.gpu_budget: GpuBudget | None = None  # None without a GPU, and on a cluster
        self._inputs = cache(self._find_inputs)

    def done(self, rule: str) -> str:
        """Return the pattern of a rule's only output, the marker file in a run's folder."""
        return str(self.folder / rule / "{run,[^/]+}" / MARKER)

    def log(self, rule: str, name: str = "{run}") -> str:
        return str(self.folder / "logs" / rule / f"{name}.log")

    def benchmark(self, rule: str) -> str:
        return str(self.folder / "benchmarks" / rule / "{run}.tsv")

    def share_gpus(self, cores: int, max_gpus: int | None, has_other_gpu_rules: bool) -> GpuBudget | None:
        """Divide this machine's GPUs among the jobs, and return the budget, or None if no GPU is used.

        A user's own rule means a whole GPU by `gpu=1`, so if there is such a rule, no GPU is shared.
        """
        if not self.compute or self.compute.device not in ("auto", "cuda"):
            return None
        compute = self.compute.model_copy(update={"jobs_per_gpu": 1}) if has_other_gpu_rules else self.compute
        self.gpu_budget = plan_budget(compute, gpu_memories(), cores, max_gpus)
        if self.gpu_budget:
            self.gpu_budget.pass_to_jobs()
        return self.gpu_budget

    def threads(self, wildcards: Any) -> int:
        """Return a torch job's threads: `compute.threads`, or fewer if it runs on a local GPU."""
        threads = self._compute(wildcards.run).threads
        if self.gpu_budget:
            return min(threads, self.gpu_budget.threads_for(self.gpus(wildcards)))
        return threads

    def gpus(self, wildcards: Any) -> int:
        """Return a torch job's resource `gpu`: its slots in the budget or, without a budget, its GPUs."""
        compute = self._compute(wildcards.run)
        if compute.device == "cpu":
            return 0
        run = self.to_make.get(wildcards.run)
        stage = STAGES[run.stage.rule if run else self._folder_of(wildcards.run).parent.name]
        assert issubclass(stage, TorchStage)
        gpus = compute.gpus if stage.several_gpus else 1
        return self.gpu_budget.slots_for(gpus, stage.shares_gpu) if self.gpu_budget else gpus

    def made_by(self, *rules: str) -> Files:
        """Return an input function that gives the markers of a job's inputs from these rules."""
        return lambda wildcards: _markers(self._inputs(wildcards.run), rules)

    def _folder_of(self, run: str) -> Path:
        with reporting():
            for rule in STAGES:
                if (self.folder / rule / run).is_dir():
                    return self.folder / rule / run
            raise InputError(
                f"{self.folder} has no run {run}. Paths under it cannot be targets, so ask for a result. "
                "To stop at a stage, add `--until` and its name, as in `--until vocabulary`."
            )

    def _compute(self, run: str) -> ComputeSettings:
        return self.compute or ComputeSettings(
            **read_json_or_empty(self._folder_of(run) / SETTINGS)["context"]["compute"]
        )

    def _find_inputs(self, run: str) -> list[Path]:
        """Return a run's input folders. For a finished run, return the intact ones that it was made from.

        The current inputs may differ in a part that the run does not read, and Snakemake would rerun it.
        """
        if run in self.to_make:
            return list(self.to_make[run].needs.values())
        folder = self._folder_of(run)
        inputs = list(stored_inputs(folder).values())
        if not _is_whole(folder):
            return inputs
        return [source for source in inputs if _is_whole(source) and (source / MARKER).exists()]


def _is_whole(folder: Path) -> bool:
    return has_whole_files(STAGES[folder.parent.name], folder)


def _markers(folders: Iterable[Path], rules: tuple[str, ...]) -> list[str]:
    return [str(folder / MARKER) for folder in folders if folder.parent.name in rules]


class Results:
    """Paths and inputs for the rules that write to `results/`, and the workflow's start and end.

    A result's name is its path within `results/`, and may contain a rule's wildcards.
    """

    def __init__(
        self,
        folder: Path,
        work: Work,
        plan: Plan | None,
        is_dry: Callable[[], bool],
        command: Command | None = None,
    ) -> None:
        self.folder, self.work, self.plan, self.is_dry = folder, work, plan, is_dry
        self.command = command
        self.supervisor = Supervisor()
        self.asked_for: dict[str, Result] = {}
        self.waiting: dict[str, list[Path]] = {}  # results that cannot be planned yet, with their sweeps
        self.needed: set[Path] = set()  # the runs that a result needs directly, and not only as trials
        self.started = False
        self.on_cluster = False
        self.now = NOW

    def path(self, name: str) -> str:
        return str(self.folder / name)

    def of_paper(self, paper: str) -> list[str]:
        return [self.path(name) for name in of_paper(paper)]

    def default_models(self, wildcards: Any) -> list[str]:
        """Return the model folders that come with the main table. A cluster job needs none."""
        names = exported_by_default(self.plan) if self.plan else []
        return [self.path(f"models/{name}") for name in names]

    def shows(self, name: str, *rules: str) -> Files:
        """Return an input function that gives the markers of a result's runs from these rules."""
        return lambda wildcards: _markers(self._needs(name.format(**wildcards)), rules)

    def is_current(self, name: str) -> bool:
        """Return whether the result shows what the config asks for, and all of its runs are finished.

        Snakemake alone would miss both: going back to an earlier config makes no file newer, and it does not
        make a missing input while the result exists.
        """
        result = self._add(name)
        if not isinstance(result, Result):
            return False
        return result.is_current() and not any(folder.name in self.work.to_make for folder in result.needs)

    def result(self, name: str) -> Callable[[Any], Result | list[Path]]:
        """Return a params function that gives the result, whose `write` method the rule's script calls."""
        return lambda wildcards: self._add(name.format(**wildcards))

    def _needs(self, name: str) -> list[Path]:
        result = self._add(name)
        return result.needs if isinstance(result, Result) else result

    def _add(self, name: str) -> Result | list[Path]:
        """Plan a result and return it, or return the unfinished sweeps that it waits for.

        Snakemake asks again when one of those sweeps has finished.
        """
        assert self.plan, "results are written by local rules"
        if name in self.asked_for:
            return self.asked_for[name]
        if name in self.waiting and not any(map(self.plan.is_finished, self.waiting[name])):
            return self.waiting[name]
        with reporting():
            try:
                found: Result | list[Path] = self.asked_for.setdefault(name, add_result(self.plan, name))
            except Undecided as waiting:
                found = self.waiting[name] = sweeps_to_run(self.plan, name, waiting.sweep)
            if self.is_dry():  # A real run lists these errors in `start`, together with the machine's.
                require_all(self.plan.errors or [])
        self._schedule(found.needs if isinstance(found, Result) else found)
        return found

    def _schedule(self, folders: list[Path]) -> None:
        """Add the unfinished runs behind these folders to those that jobs must make."""
        assert self.plan
        self.needed.update(
            run.folder for run in self.plan.lineage(folders, lambda f: f.parent.name != SweepStage.rule)
        )
        new = [run for run in self.plan.unfinished(folders) if run.folder.name not in self.work.to_make]
        for run in new:
            self.work.to_make[run.folder.name] = run
            with suppress(OSError):  # without its marker, Snakemake makes a damaged run again
                (run.folder / MARKER).unlink()
        if self.started and (new or self.plan.errors):
            self._prepare(self.plan, new)

    def filter_messages(self, logger: logging.Logger, quiet_about: Collection[str]) -> None:
        """Apply `--quiet` to Snakemake's logger and to the jobs. Do not call this in a dry run."""
        if self.plan:
            logger.addFilter(SnakemakeMessages(quiet_about, self.supervisor, self._finish_without_jobs))
            if is_quiet(quiet_about):
                os.environ[QUIET] = "1"

    def start(self, rules: Collection[str] = STAGES, on_cluster: bool = False) -> None:
        """Check the machine, prepare the runs and clear stale results, before the first job of a real run.

        `rules` are those that have jobs to run. With `--until`, they are fewer than the results need.
        """
        self.on_cluster = on_cluster
        if self.plan and (self.asked_for or self.work.to_make):
            self._prepare(self.plan, list(self.work.to_make.values()), rules)
            with reporting():
                save_last_config(self.plan.settings)
                self._clear_stale_results(self.plan)
                if QUIET in os.environ and self.work.to_make:
                    models = sum(isinstance(run.stage, CaptionerStage) for run in self.work.to_make.values())
                    log.info(f"Models to train: {models}. The jobs' logs are in {self.work.folder / 'logs'}.")
                budget = self.work.gpu_budget
                if budget and self.work.to_make:
                    log.info(
                        f"GPUs: {budget.gpus}. Jobs on each: up to {budget.jobs_per_gpu} "
                        f"(compute.jobs_per_gpu). Cores for those jobs: {budget.cores}."
                    )
        self.started = True

    def finish(self, says_verdict: bool = True) -> None:
        """Record that the config has run and, if the table was asked for, say how good the best model is."""
        plan = self.plan
        if not plan or not (self.asked_for or self.work.to_make):
            return
        with reporting():
            # Jobs may be left after `--until`.
            left = [run.folder for run in self.work.to_make.values() if not plan.is_finished(run.folder)]
            self._record_config(plan, finished=all(map(divergence, left)))
            if self.waiting:  # Runs that were planned only after a sweep may have outdated more results.
                clear_stale_results(plan, {}, to_make=())
            table = self.asked_for.get("table2.csv")
            if says_verdict and table and table.is_current() and not plan.unfinished(table.needs):
                log.info(closing_words(plan, has_report="report.html" in self.asked_for))

    def fail(self) -> None:
        """Say how to resume, if the workflow ended because it was told to stop."""
        if self.supervisor.is_stopping:
            with reporting():
                log.info("The workflow was stopped. Run the same command again to resume.")

    def _finish_without_jobs(self) -> None:
        """Do the bookkeeping of a run whose targets were all up to date. Its config has still run last."""
        if self.plan and self.asked_for and not self.plan.errors and not self.is_dry():
            with reporting():
                save_last_config(self.plan.settings)
                self._clear_stale_results(self.plan)
            self.finish(says_verdict=QUIET in os.environ)

    def _clear_stale_results(self, plan: Plan) -> None:
        clear_stale_results(plan, dict.fromkeys(self.waiting) | self.asked_for, self.work.to_make)

    def _record_config(self, plan: Plan, finished: bool = False) -> None:
        if self.command:
            record_config(self.command, plan, [*self.asked_for, *self.waiting], finished)

    def _prepare(self, plan: Plan, to_make: list[Run], rules: Collection[str] = STAGES) -> None:
        """Check that the runs of these rules can be made here, and write every run's `settings.json`."""
        with reporting():
            checked = [run for run in to_make if run.stage.rule in rules]
            require_all([*(plan.errors or []), *machine_errors(plan, checked, self.on_cluster)])
            self._record_config(plan)
            without_settings = [
                run
                for run in plan.runs.values()
                if run.folder.exists() and not read_json_or_empty(run.folder / SETTINGS)
            ]
            for run in (*without_settings, *to_make):
                run.write_settings(is_trial=run.folder not in self.needed, needs_gpu=needs_gpu(plan))


def open_workflow(
    config: Mapping[str, Any],
    main_process: bool,
    files: Iterable[str] = (),
    is_dry: Callable[[], bool] = bool,
    snakefile: str = "Snakefile",
    overrides: Mapping[str, Any] | None = None,
) -> tuple[Work, Results]:
    """Check the config, and return the two objects that the rules call.

    A cluster job skips the check, because the config may have changed since the job was submitted.
    `files` and `overrides` are what was given with `--configfile` and `--config`.
    """
    for inherited in (WATCHED_FILE, QUIET, BUDGET):  # A cluster job inherits the submitter's environment.
        os.environ.pop(inherited, None)
    if not main_process:
        work = Work(Path(str(config["work_dir"])).expanduser(), None)
        return work, Results(Path(str(config["results_dir"])), work, None, is_dry)
    files = list(files)
    with reporting():
        check_configs(files)
        settings = load_settings(config)
        command = Command.of(snakefile, files, overrides or {}, files_read)
        write_text(Path(NOW), uuid.uuid4().hex)
        unlock_after_kill()
    work = Work(settings.work_dir, settings.compute)
    return work, Results(settings.results_dir, work, make_plan(settings, errors=[]), is_dry, command)
