"""`results/models/`: an exported model folder for each row, and one for the best row."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from topicap.pipeline.export import Export
from topicap.pipeline.plan import Plan
from topicap.pipeline.results.result import Writer
from topicap.pipeline.results.rows import is_baseline, is_nearest
from topicap.pipeline.stages.captioner import add_captioner
from topicap.pipeline.stages.dataset import add_dataset
from topicap.report.best import Contender, choose_best
from topicap.settings.errors import refuse

BEST = "best"


def exported_by_default(plan: Plan) -> list[str]:
    """Return the names of the folders under `results/models/` that come with the main table.

    The folder of a `nearest` row holds the training captions, so it is written only when it is a target.
    """
    names = [name for name in plan.settings.rows if not is_nearest(plan.rows[name])]
    if names and BEST not in plan.rows:
        names.append(BEST)
    return names


def model(plan: Plan, name: str) -> Writer:
    """Plan the export of the row with this name. `best` stands for the row that is best on validation."""
    if name != BEST or name in plan.rows:
        return partial(_write, export=Export.of(plan, plan.row(name)))
    rows = [row for row in map(plan.row, plan.settings.rows) if not is_nearest(row)]
    if not rows:
        refuse(
            [
                "rows: there is no best model, because every row is a baseline that copies training "
                "captions. Add a row such as aoanet-xe, or ask for "
                f"{plan.settings.results_dir / 'models' / plan.settings.rows[0]} by name"
            ]
        )
    described = [(row, [add_captioner(plan, row, seed) for seed in plan.settings.seeds]) for row in rows]
    contenders = [Contender(runs, row.is_pretrained and not is_baseline(row)) for row, runs in described]
    exports = [Export.of(plan, row) for row in rows]
    return partial(_write_best, dataset=add_dataset(plan), exports=exports, contenders=contenders)


def _write(folder: Path, export: Export) -> None:
    export.write(folder)


def _write_best(folder: Path, dataset: Path, exports: Sequence[Export], contenders: Sequence[Contender]) -> None:
    exports[choose_best(dataset, contenders)].write(folder)
