"""`results/models/`: each row's model folder, and the best one's."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from topicap.pipeline.export import Export
from topicap.pipeline.plan import Plan
from topicap.pipeline.results.result import Writer
from topicap.pipeline.stages.captioner import add_captioner
from topicap.report.table import val_cider

BEST = "best"


def model(plan: Plan, name: str) -> Writer:
    if name != BEST or name in plan.rows:
        return partial(_write, export=Export.of(plan, plan.row(name)))
    rows = list(map(plan.row, plan.settings.rows))
    runs = [[add_captioner(plan, row, seed) for seed in plan.settings.seeds] for row in rows]
    return partial(_write_best, exports=[Export.of(plan, row) for row in rows], runs=runs)


def _write(folder: Path, export: Export) -> None:
    export.write(folder)


def _write_best(folder: Path, exports: Sequence[Export], runs: Sequence[Sequence[Path]]) -> None:
    """By the table's `val_cider`. Of equal rows, the first."""
    scores = list(map(val_cider, runs))
    exports[scores.index(max(scores))].write(folder)
