"""The files of `results/`: for each, the runs that it shows and the function that writes it."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from topicap.io.errors import InputError, closest_name
from topicap.pipeline.plan import Plan, Undecided
from topicap.pipeline.registry import make_plan
from topicap.pipeline.results import main, models, papers
from topicap.pipeline.results.result import Result
from topicap.pipeline.stages.caption_topics import add_caption_topics
from topicap.pipeline.stages.submission import add_submission, write_submission
from topicap.pipeline.stages.sweep import add_sweep
from topicap.report.table import write_topics

PAPER_RESULTS = papers.RESULTS
RESULTS = main.RESULTS | PAPER_RESULTS


def of_paper(paper: str) -> list[str]:
    """Return the names of all the tables and figures of the paper `prior` or `guided`."""
    return [name for name in PAPER_RESULTS if name.startswith(f"{paper}/")]


def add_result(plan: Plan, name: str) -> Result:
    """Add the runs that a result shows to the plan, and return it. `name` is its path in `results/`."""
    if name in RESULTS:
        return Result.of(plan, name, RESULTS[name](plan))
    if name.startswith("models/"):
        return Result.of(plan, name, models.model(plan, name.removeprefix("models/")))
    if submitted := re.fullmatch(r"submission/(.+)\.zip", name):
        run = add_submission(plan, plan.row(submitted[1]))
        return Result.of(plan, name, partial(write_submission, row=submitted[1], run=run))
    if topics := re.fullmatch(r"prior/topics([2-9]|[1-9]\d+)\.csv", name):
        return Result.of(plan, name, partial(write_topics, topics=add_caption_topics(plan, int(topics[1]))))
    raise InputError(f"There is no result {name}. The nearest is {closest_name(name, RESULTS)}.")


def sweeps_to_run(plan: Plan, name: str, first: Path) -> list[Path]:
    """Return the sweeps that a result waits for and that can start now, so that they run in parallel.

    Planning the result stopped at the unfinished sweep `first`. To find the others, it is planned again with
    a guess for each sweep's winner.
    """
    guessing = make_plan(plan.settings, [], guess=True)
    with suppress(InputError):  # The real plan reports the error once the sweeps have finished.
        add_result(guessing, name)
    ready = [first]
    for sweep in guessing.sweeps:
        with suppress(Undecided):
            ready.append(add_sweep(plan, sweep))
    return [sweep for sweep in dict.fromkeys(ready) if sweep == first or not plan.is_finished(sweep)]
