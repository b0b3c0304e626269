"""What the workflow says when it ends: the table in brief, whether the best model is any good, and where it
is.
"""

from topicap.pipeline.plan import Plan
from topicap.pipeline.results.main import selected_rows
from topicap.pipeline.results.models import BEST
from topicap.pipeline.stages.dataset import add_dataset
from topicap.report.table import row_cells
from topicap.report.text_tables import as_text
from topicap.report.verdict import judge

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
            *(["Its captions of the first validation images:", *samples] if samples else []),
            *(
                "",
                f"The best model: {results / 'models' / BEST}",
                f"The whole table: {results / 'table2.csv'}",
            ),
            *([f"The report: {results / 'report.html'}"] if has_report else []),
        ]
    )
