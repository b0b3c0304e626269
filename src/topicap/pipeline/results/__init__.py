"""The files of `results/`: for each, the runs that it shows and the function of `report/` that writes it.

A result that needs matplotlib or SciPy imports it when it is asked for, which keeps other dry runs quick.
"""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from topicap.io.errors import InputError
from topicap.io.hints import nearest
from topicap.pipeline.plan import Plan, Undecided
from topicap.pipeline.registry import make_plan
from topicap.pipeline.results import diagnostics, guided, main, models, prior
from topicap.pipeline.results.result import Result
from topicap.pipeline.stages.caption_topics import add_caption_topics
from topicap.pipeline.stages.submission import add_submission
from topicap.pipeline.stages.sweep import add_sweep
from topicap.report.submission import write_submission
from topicap.report.table import write_topics

PAPER_RESULTS = prior.RESULTS | guided.RESULTS
RESULTS = main.RESULTS | PAPER_RESULTS | diagnostics.RESULTS


def of_paper(paper: str) -> list[str]:
    return [name for name in PAPER_RESULTS if name.startswith(f"{paper}/")]


def add_result(plan: Plan, name: str) -> Result:
    """`name` is its path in the results folder."""
    if name in RESULTS:
        return Result.of(plan, name, RESULTS[name](plan))
    if name.startswith("models/"):
        return Result.of(plan, name, models.model(plan, name.removeprefix("models/")))
    if submitted := re.fullmatch(r"submission/(.+)\.zip", name):
        run = add_submission(plan, plan.row(submitted[1]))
        return Result.of(plan, name, partial(write_submission, row=submitted[1], run=run))
    if topics := re.fullmatch(r"prior/topics([2-9]|[1-9]\d+)\.csv", name):
        return Result.of(plan, name, partial(write_topics, topics=add_caption_topics(plan, int(topics[1]))))
    raise InputError(f"There is no result {name}. The nearest is {nearest(name, RESULTS)}.")


def sweeps_to_run(plan: Plan, name: str, first: Path) -> list[Path]:
    """For a result that waits for the sweep `first`, all its sweeps that can start, so that they run side by
    side.
    """
    guessing = make_plan(plan.settings, [], guess=True)
    with suppress(InputError):  # the real plan reports it, once the sweeps are decided
        add_result(guessing, name)
    ready = [first]
    for sweep in guessing.sweeps:
        with suppress(Undecided):
            ready.append(add_sweep(plan, sweep))
    return [sweep for sweep in dict.fromkeys(ready) if sweep == first or not plan.is_finished(sweep)]
