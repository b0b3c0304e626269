"""The message that the workflow prints when it ends."""

from collections.abc import Iterator

from topicap.pipeline.plan import Plan
from topicap.pipeline.results.main import selected_rows
from topicap.pipeline.results.models import BEST
from topicap.pipeline.stages.dataset import add_dataset, data_of
from topicap.report.inputs import TableRow
from topicap.report.notes import caveats, join_notes
from topicap.report.table import row_cells
from topicap.report.text_tables import as_text
from topicap.report.verdict import judge

HEADERS = {"val_cider": "validation CIDEr", "cider": "test CIDEr", "bleu4": "test BLEU-4"}


def closing_words(plan: Plan, has_report: bool) -> str:
    """Return a short table of scores, the verdict on the best model, and the paths of the results."""
    rows, results = selected_rows(plan), plan.settings.results_dir
    verdict = judge(add_dataset(plan), rows)
    lines = ["", as_text([_brief_cells(row) for row in rows]), "", verdict.summary, *verdict.judgements]
    lines += [f"Warning: {warning}" for warning in verdict.warnings]
    if verdict.needs_seeds:
        lines.append(
            "One seed cannot rank the trained rows. To compare them, set `seeds: [1, 2, 3]` and ask for "
            f"{results / 'comparisons.csv'}."
        )
    lines += _advice_on_cut_captions(plan)
    if verdict.best and verdict.samples:
        lines.append(f"What {verdict.best.name} wrote for the first validation images:")
        lines += [f"  {file}: {caption}" for file, caption in verdict.samples]
    lines.append("")
    if verdict.best:
        folder = verdict.best.name if BEST in plan.rows else BEST  # a user's own row may have that name
        lines.append(f"The best model: {results / 'models' / folder}")
    lines.append(f"The whole table: {results / 'table2.csv'}")
    if has_report:
        lines.append(f"The report: {results / 'report.html'}")
    return "\n".join(lines)


def _brief_cells(row: TableRow) -> dict[str, str]:
    cells = row_cells(row)
    scores = {header: cells[column] for column, header in HEADERS.items()}
    return {"row": row.name, **scores, "notes": join_notes(caveats(row))}


def _advice_on_cut_captions(plan: Plan) -> Iterator[str]:
    """Yield advice if `text.train_words` cuts the user's own captions, as the configs of topicap 0.1 do."""
    limit, longest = plan.settings.text.train_words, data_of(plan).longest_words
    if limit and longest > limit:
        yield (
            f"Warning: your captions have up to {longest:,} words, and training read the first {limit:,}. "
            "To train on whole captions, set text.train_words and text.decode_words to null in your config."
        )
