"""The results that show the config's `rows`: the table, comparisons, captions, report and models."""

from collections.abc import Callable
from functools import partial

from topicap.io.shared_paths import shorten_paths
from topicap.pipeline.cache import FINISHED
from topicap.pipeline.plan import Plan
from topicap.pipeline.results.result import Writer
from topicap.pipeline.results.rows import gallery, share_notes, table_pairs, table_row, trained_model
from topicap.pipeline.stage import Role
from topicap.pipeline.stages.dataset import add_dataset
from topicap.pipeline.stages.sweep import SweepStage, add_sweep
from topicap.report.inputs import Pair, Provenance, Sweep, TableRow
from topicap.report.sweeps import write_sweeps
from topicap.report.table import write_captions, write_table
from topicap.settings.faults import refuse

GALLERY_IMAGES = 1_000


def selected_rows(plan: Plan) -> list[TableRow]:
    return [table_row(plan, row) for row in map(plan.row, plan.settings.rows)]


def _pairs(plan: Plan) -> list[Pair]:
    rows = set(plan.settings.rows)
    return table_pairs(plan, [pair for pair in plan.settings.comparisons if rows.issuperset(pair)])


def comparisons(plan: Plan) -> Writer:
    from topicap.report.comparisons import write_comparisons

    return partial(write_comparisons, pairs=_pairs(plan))


def report(plan: Plan) -> Writer:
    from topicap.report.page import write_page

    rows = selected_rows(plan)
    models = {row.name: trained_model(plan, plan.row(row.name)) for row in rows}
    provenance = {
        row.name: [
            Provenance(
                run.stage.rule, run.folder, shorten_paths(run.stage.dump(Role.SETTING)), run.folder / FINISHED
            )
            for run in plan.lineage(row.scores)
            if run.stage.in_report
        ]
        for row in rows
    }
    page = partial(write_page, rows=rows, pairs=_pairs(plan), gallery=gallery(plan, GALLERY_IMAGES))
    return partial(
        page, models=models, sweeps=sweeps_of(plan) if plan.settings.sweeps else [], provenance=provenance
    )


def sweeps_of(plan: Plan) -> list[Sweep]:
    found = []
    for name, sweep in plan.settings.sweeps.items():
        folder = add_sweep(plan, name)
        stage = plan.stage(folder, SweepStage)
        rows = [plan.resolver.trial(name, trial) for trial in stage.trials]
        found.append(
            Sweep(
                name=name,
                row=sweep.row,
                folder=folder,
                trials=stage.trials,
                seeds=sweep.seeds or plan.settings.seeds[:1],
                runs=[run.name for run in stage.runs],
                training=rows[0].training,
                share_notes=[share_notes(row) for row in rows],
            )
        )
    if not found:
        refuse(["sweeps: the config has none, so there is nothing to show. See docs/experiments.md"])
    return found


def sweep_plot(plan: Plan) -> Writer:
    from topicap.report.sweep_plot import draw_sweeps

    return partial(draw_sweeps, sweeps=sweeps_of(plan))


RESULTS: dict[str, Callable[[Plan], Writer]] = {
    "table2.csv": lambda plan: partial(write_table, rows=selected_rows(plan)),
    "comparisons.csv": comparisons,
    "captions.csv": lambda plan: partial(write_captions, dataset=add_dataset(plan), rows=selected_rows(plan)),
    "report.html": report,
    "sweeps.csv": lambda plan: partial(write_sweeps, sweeps=sweeps_of(plan)),
    "sweeps.png": sweep_plot,
}
