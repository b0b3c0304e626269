"""The results of the config's `rows`: the table, comparisons, captions, report, sweeps and diagnostics.

`RESULTS` maps each file's name to a function that adds the runs which the file shows to the plan, and returns
the file's writer. matplotlib and SciPy are imported only when needed, which keeps other dry runs quick.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from topicap.pipeline.cache import FINISHED
from topicap.pipeline.plan import Plan
from topicap.pipeline.results.descriptions import baseline_of, claim_of, summary_of, title_of, titles_of
from topicap.pipeline.results.result import Writer
from topicap.pipeline.results.row_settings import shown_settings
from topicap.pipeline.results.rows import gallery, share_notes, table_pairs, table_row
from topicap.pipeline.stages.attention import add_attention
from topicap.pipeline.stages.captioner import CaptionerStage, add_captioner
from topicap.pipeline.stages.dataset import add_dataset
from topicap.pipeline.stages.diagnostics import DiagnosticsStage, Kind, add_diagnostics
from topicap.pipeline.stages.image_topics import add_image_topics
from topicap.pipeline.stages.sweep import SweepStage, add_sweep
from topicap.report.inputs import Diagnostic, Pair, Provenance, RowDetails, Sweep, TableRow
from topicap.report.sweeps import write_sweeps
from topicap.report.table import (
    write_auto_encoder_diagnostics,
    write_captioner_diagnostics,
    write_captions,
    write_table,
)
from topicap.settings.errors import refuse
from topicap.settings.rows import Row

GALLERY_IMAGES = 1_000
DIAGNOSTIC_NEEDS = {
    "topic_leak": "the guided decoder",
    "topic_agreement": "CLTA",
    "attention_movement": "an attention module",
    "auto_encoders": "an auto-encoder",
}


def selected_rows(plan: Plan) -> list[TableRow]:
    """Add the runs of the config's `rows` to the plan, and return the rows."""
    return [table_row(plan, row) for row in map(plan.row, plan.settings.rows)]


def _pairs(plan: Plan) -> list[Pair]:
    """Return those of the config's `comparisons` whose baseline and method are both in `rows`."""
    rows = set(plan.settings.rows)
    return table_pairs(plan, [pair for pair in plan.settings.comparisons if rows.issuperset(pair)])


def comparisons(plan: Plan) -> Writer:
    from topicap.report.comparisons import write_comparisons

    return partial(write_comparisons, pairs=_pairs(plan))


def report(plan: Plan) -> Writer:
    from topicap.report.page import write_page

    rows, pairs = selected_rows(plan), _pairs(plan)
    titles = titles_of(plan)
    return partial(
        write_page,
        rows=rows,
        details={row.name: _details(plan, row, titles[row.name], pairs) for row in rows},
        claims=[claim_of(plan, pair, titles) for pair in pairs],
        gallery=gallery(plan, GALLERY_IMAGES),
        sweeps=sweeps_of(plan) if plan.settings.sweeps else [],
    )


def _details(plan: Plan, table_line: TableRow, title: str, pairs: Sequence[Pair]) -> RowDetails:
    """Add the row's attention maps to the plan, and describe the row for the report."""
    row = plan.row(table_line.name)
    runs = [run for run in plan.lineage(table_line.scores) if run.stage.in_report]
    return RowDetails(
        title=title,
        summary=summary_of(plan, row),
        baseline=baseline_of(plan, row, pairs),
        settings=shown_settings(plan.settings, row),
        runs=[Provenance(run.stage.rule, run.folder, run.folder / FINISHED) for run in runs],
        attention=add_attention(plan, row, plan.settings.seeds[0]) if _may_have_attention(row) else None,
    )


def _may_have_attention(row: Row) -> bool:
    """Return False if the row is known to have no attention maps, so that no job has to find that out."""
    if row.members:
        return any(_may_have_attention(member) for member, _ in row.members)
    model = row.recipe.architecture
    is_users_decoder = ":" in model.decoder  # It may attend without one of our attention modules.
    return is_users_decoder or model.attention != "none"


def sweeps_of(plan: Plan) -> list[Sweep]:
    """Add all the config's sweeps to the plan, and return them."""
    sweeps = []
    for name, sweep in plan.settings.sweeps.items():
        folder = add_sweep(plan, name)
        stage = plan.stage(folder, SweepStage)
        rows = [plan.resolver.trial(name, trial) for trial in stage.trials]
        sweeps.append(
            Sweep(
                name=name,
                row=sweep.row,
                title=title_of(plan, plan.row(sweep.row)),
                folder=folder,
                trials=stage.trials,
                seeds=sweep.seeds or plan.settings.seeds[:1],
                runs=[run.name for run in stage.runs],
                training=rows[0].training,
                share_notes=[share_notes(row) for row in rows],
            )
        )
    if not sweeps:
        refuse(["sweeps: the config has none, so there is nothing to show. See docs/experiments.md"])
    return sweeps


def sweep_plot(plan: Plan) -> Writer:
    from topicap.report.figures import draw_sweeps

    return partial(draw_sweeps, sweeps=sweeps_of(plan))


def diagnostics(plan: Plan, kind: Kind) -> Writer:
    """Plan one kind of diagnostic for each seed of each row to which it applies."""
    planned = []
    for row in map(plan.row, plan.settings.rows):
        for seed in plan.settings.seeds:
            examined = _examined_run(plan, kind, row, seed)
            if examined is None:
                continue
            run = add_diagnostics(plan, kind, row, seed, examined)
            # An auto-encoder learns from all the captions, unless it is restricted to the row's share.
            saw_everything = kind == "auto_encoders" and not row.priors.from_subset
            notes = [] if saw_everything else share_notes(row)
            model = plan.stage(run, DiagnosticsStage).model
            planned.append(Diagnostic(row.name, seed, row.training, notes, model, run))
    if not planned:
        refuse([f"rows: {kind} needs a cross-entropy row with {DIAGNOSTIC_NEEDS[kind]}, and there is none"])
    write = write_auto_encoder_diagnostics if kind == "auto_encoders" else write_captioner_diagnostics
    return partial(write, diagnostics=planned)


def _examined_run(plan: Plan, kind: Kind, row: Row, seed: int) -> Path | None:
    """Return the run that a diagnostic examines, or None if the diagnostic does not apply to the row."""
    captioner = add_captioner(plan, row, seed)
    stage = plan.stage(captioner, CaptionerStage)
    if kind == "attention_movement":
        attends = not row.members and row.recipe.architecture.attention != "none"
        return captioner if attends and row.training == "xe" else None
    if kind == "auto_encoders":
        return stage.inputs.get("sae")
    if kind == "topic_agreement":
        return stage.inputs.get("topics") if row.training == "xe" else None
    is_guided = "classifier" in stage.inputs
    return add_image_topics(plan, row.guidance) if is_guided else None


RESULTS: dict[str, Callable[[Plan], Writer]] = {
    "table2.csv": lambda plan: partial(write_table, rows=selected_rows(plan)),
    "comparisons.csv": comparisons,
    "captions.csv": lambda plan: partial(write_captions, dataset=add_dataset(plan), rows=selected_rows(plan)),
    "report.html": report,
    "sweeps.csv": lambda plan: partial(write_sweeps, sweeps=sweeps_of(plan)),
    "sweeps.png": sweep_plot,
    "sweeps.pdf": sweep_plot,
    "diagnostics/topic_leak.csv": partial(diagnostics, kind="topic_leak"),
    "diagnostics/topic_agreement.csv": partial(diagnostics, kind="topic_agreement"),
    "diagnostics/attention_movement.csv": partial(diagnostics, kind="attention_movement"),
    "diagnostics/auto_encoders.csv": partial(diagnostics, kind="auto_encoders"),
}
