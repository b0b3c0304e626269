"""Choosing a sweep's winner by validation CIDEr. No trial captions a test image."""

import json
import logging
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from topicap.io.errors import InputError
from topicap.io.files import read_record, write_record
from topicap.pipeline.cache import divergence, stored_inputs
from topicap.pipeline.plan import Plan, Undecided
from topicap.pipeline.stage import Input, Job, Stage
from topicap.pipeline.stages.captioner import add_captioner
from topicap.pipeline.stages.dataset import data_of
from topicap.pipeline.stages.validation import ValidationStage, add_validation
from topicap.settings.rows import SEARCH_KEYS
from topicap.settings.trials import Trial, as_overrides, trials_of
from topicap.training.curve import best_epoch, read_curve

log = logging.getLogger(__name__)


class SweepStage(Stage):
    rule, version, files = "sweep", 1, ("trials.json",)
    shows_settings = False

    trials: list[Trial]
    runs: Input[tuple[Path, ...]]  # the first trial's with each seed, then the second's, and so on

    def run(self, job: Job) -> None:
        seeds = len(self.runs) // len(self.trials)
        outcomes = [_outcome(self.runs[at : at + seeds]) for at in range(0, len(self.runs), seeds)]
        scores = {n: fmean(trial["val_cider"]) for n, trial in enumerate(outcomes) if not trial["diverged"]}
        if not scores:
            raise InputError(f"Every trial of the sweep diverged. The first said: {outcomes[0]['diverged']}")
        winner = max(scores, key=scores.__getitem__)
        log.info(
            f"Trial {winner + 1} wins, with validation CIDEr {scores[winner]:.2f}: {self.trials[winner]}"
        )
        write_record(job.folder, "trials", trials=outcomes, winner=winner)


def _outcome(runs: Sequence[Path]) -> dict[str, Any]:
    """Return one trial's validation CIDEr, best epoch and number of epochs, each as a list over seeds."""
    for run in runs:
        if message := divergence(run):
            return {"diverged": message, "val_cider": [], "best_epoch": [], "epochs": []}
    searched = runs[0].parent.name == ValidationStage.rule
    curves = [read_curve(stored_inputs(run)["captioner"] if searched else run) for run in runs]
    best = list(map(best_epoch, curves))
    scored = [read_record(run, "scores") for run in runs] if searched else best
    return {
        "diverged": "",
        "val_cider": [figures["val_cider"] for figures in scored],
        "best_epoch": [int(epoch["epoch"]) for epoch in best],
        "epochs": [int(curve[-1]["epoch"]) for curve in curves],
    }


def winner_in(sweep: Path) -> int:
    """Return the index of a finished sweep's winning trial."""
    return read_record(sweep, "trials")["winner"]


def find_winner(plan: Plan, name: str) -> Trial:
    """Plan the named sweep and return its winner, or raise `Undecided` if the sweep has not finished."""
    sweep = add_sweep(plan, name)
    trials = plan.stage(sweep, SweepStage).trials
    if plan.is_finished(sweep):
        return trials[winner_in(sweep)]
    if plan.guess:
        return trials[0]
    raise Undecided(sweep)


@cache
def add_sweep(plan: Plan, name: str) -> Path:
    """Add a sweep with all its trials to the plan, and return its folder.

    A trial's score is the greedy validation CIDEr of its best epoch. If the sweep varies the beam size or the
    search, each trial captions the validation split with its own search.
    """
    sweep = plan.settings.sweeps[name]
    trials, seeds = trials_of(name, sweep), sweep.seeds or plan.settings.seeds[:1]
    add = add_validation if as_overrides(trials[0]).keys() & SEARCH_KEYS else add_captioner
    rows = (plan.resolver.trial(name, trial) for trial in trials)
    runs = [[add(plan, row, seed) for seed in seeds] for row in rows]
    for key in _keys_without_effect(trials, [own[0] for own in runs]):
        plan.add_error(
            f"sweeps.{name}.settings.{key}: {sweep.row} does not read it, so its trials would be equal."
        )
    stage = SweepStage(trials=trials, runs=tuple(run for own in runs for run in own))
    plan.sweeps[name] = plan.add(stage, f"{data_of(plan).name}-{name}")
    return plan.sweeps[name]


def _keys_without_effect(trials: Sequence[Trial], runs: Sequence[Path]) -> list[str]:
    """Return the swept keys for which trials that differ in that key alone always have the same run."""

    def has_no_effect(key: str) -> bool:
        alike: dict[str, list[Path]] = {}
        for trial, run in zip(trials, runs, strict=True):
            alike.setdefault(json.dumps(trial | {key: None}), []).append(run)
        compared = [group for group in alike.values() if len(group) > 1]
        return bool(compared) and all(len(set(group)) == 1 for group in compared)

    return list(filter(has_no_effect, trials[0]))
