"""The results that show the config's `rows`: the table, the comparisons, the captions and the report."""

from collections.abc import Callable

from topicap.pipeline.config.rows import select_rows
from topicap.pipeline.describe import Arguments, describe_gallery, describe_row
from topicap.pipeline.plan import Plan

NOT_REPORTED = ("download", "scenes", "detector_env", "regions", "dataset", "backbone", "extra_captions")
GALLERY_IMAGES = 8


def _table(plan: Plan) -> Arguments:
    return {"rows": [describe_row(plan, row) for row in select_rows(plan.settings)]}


def _comparisons(plan: Plan) -> Arguments:
    rows = {row.name: row for row in select_rows(plan.settings)}
    pairs = (pair for pair in plan.settings.comparisons if rows.keys() >= set(pair))
    return {"pairs": [[describe_row(plan, rows[name]) for name in pair] for pair in pairs]}


def _report(plan: Plan) -> Arguments:
    rows = []
    for row in select_rows(plan.settings):
        described = describe_row(plan, row)
        lineage = {run.folder: run for scores in described["scores"] for run in scores.lineage()}
        more = {
            "captioners": [captions.inputs["captioner"] for captions in described["captions"]],
            "store": plan.features(row.recipe.features),
            "lineage": [run for run in lineage.values() if run.stage not in NOT_REPORTED],
        }
        rows.append(described | more)
    return {"rows": rows, **_comparisons(plan), "gallery": describe_gallery(plan) | {"count": GALLERY_IMAGES}}


MAIN_RESULTS: dict[str, tuple[str, Callable[[Plan], Arguments]]] = {
    "table2.csv": ("report.table:write_table", _table),
    "comparisons.csv": ("report.comparisons:write_comparisons", _comparisons),
    "captions.csv": ("report.table:write_captions", lambda plan: {"dataset": plan.dataset, **_table(plan)}),
    "report.html": ("report.page:write_page", _report),
}
