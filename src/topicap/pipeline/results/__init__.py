"""The files of `results/`: for each, the runs that it shows and the function of `report/` that writes it.

A result that needs matplotlib or SciPy imports it when it is asked for, which keeps other dry runs quick.
"""

import re
from functools import partial

from topicap.io.errors import InputError
from topicap.io.hints import nearest
from topicap.pipeline.plan import Plan
from topicap.pipeline.results import guided, main, prior
from topicap.pipeline.results.result import Result
from topicap.pipeline.stages.caption_topics import add_caption_topics
from topicap.report.table import write_topics

PAPER_RESULTS = prior.RESULTS | guided.RESULTS
RESULTS = main.RESULTS | PAPER_RESULTS


def add_result(plan: Plan, name: str) -> Result:
    """`name` is its path in the results folder."""
    if name in RESULTS:
        return Result.of(plan, name, RESULTS[name](plan))
    if name.startswith("models/"):
        return Result.of(plan, name, main.model(plan, name.removeprefix("models/")))
    if topics := re.fullmatch(r"prior/topics([2-9]|[1-9]\d+)\.csv", name):
        return Result.of(plan, name, partial(write_topics, topics=add_caption_topics(plan, int(topics[1]))))
    raise InputError(f"There is no result {name}. The nearest is {nearest(name, RESULTS)}.")
