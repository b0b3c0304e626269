"""What the workflow says when it ends: the table in brief, whether the best model is any good, and where it
is.
"""

from collections.abc import Iterator, Sequence

from topicap.pipeline.plan import Plan
from topicap.pipeline.results.main import selected_rows
from topicap.pipeline.results.models import BEST
from topicap.pipeline.stages.dataset import add_dataset
from topicap.report.inputs import TableRow
from topicap.report.table import row_cells
from topicap.report.text_tables import as_text
from topicap.report.verdict import judge
from topicap.training.curve import read_curve, was_still_improving

HEADERS = {"val_cider": "validation CIDEr", "cider": "test CIDEr", "bleu4": "test BLEU-4"}


def closing_words(plan: Plan, has_report: bool) -> str:
    rows, results = selected_rows(plan), plan.settings.results_dir
    verdict = judge(add_dataset(plan), rows)
    table = [
        {"row": row.name} | {header: cells[column] for column, header in HEADERS.items()}
        for row, cells in zip(rows, map(row_cells, rows), strict=True)
    ]
    samples = [f"  {file}: {caption}" for file, caption in verdict.samples]
    return "\n".join(
        [
            *("", as_text(table), "", verdict.summary),
            *(f"Warning: {warning}" for warning in verdict.warnings),
            *_advice_to_tune_longer(rows),
            *(["Its captions of the first validation images:", *samples] if samples else []),
            *(
                "",
                f"The best model: {results / 'models' / BEST}",
                f"The whole table: {results / 'table2.csv'}",
            ),
            *([f"The report: {results / 'report.html'}"] if has_report else []),
        ]
    )


def _advice_to_tune_longer(rows: Sequence[TableRow]) -> Iterator[str]:
    """The default tuning is short, and a subject that is new to a pretrained model needs more."""
    for row in rows:
        curve = read_curve(row.captioners[0])
        if row.is_pretrained and len(curve) > 1 and was_still_improving(curve):
            before, after = (epoch["val_cider"] for epoch in curve[-2:])
            yield (
                f"{row.name} was still improving: its last epoch took validation CIDEr from {before:.1f} to "
                f"{after:.1f}. To tune it longer, raise epochs and decay under recipes.pretrained.xe in "
                "your config."
            )
