"""`results/report.html`: one self-contained page with its charts. The template escapes all text."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from topicap import __version__
from topicap.io.files import write_text
from topicap.io.text import read_json
from topicap.report import labels, page_curves, page_tables
from topicap.report.claims import group_by_paper
from topicap.report.comparisons import NOT_COUNTED, comparison_cells, other_metric_cells, pair_notes
from topicap.report.figures import sweep_svg
from topicap.report.inputs import Claim, Gallery, Pair, RowDetails, Sweep, TableRow
from topicap.report.notes import SEEN, caveats, join_notes
from topicap.report.page_gallery import gallery_data
from topicap.report.table import row_cells
from topicap.report.verdict import judge
from topicap.topics.stored import top_words

TOPICS = {"caption_topics": "the prior of CLTA", "image_topics": "the classifier's labels"}
DATASETS = {"own": "your photographs", "synthetic": "generated scenes", **labels.DATASETS}


def write_page(
    path: Path,
    rows: Sequence[TableRow],
    details: Mapping[str, RowDetails],
    claims: Sequence[Claim],
    gallery: Gallery,
    sweeps: Sequence[Sweep],
) -> None:
    """Write the report. `details` is keyed by a row's name in the config."""
    # Every sentence, note and table of the page is made from these copies, which go by their readable names.
    titled = {row.name: replace(row, name=details[row.name].title) for row in rows}
    shown = list(titled.values())
    verdict = judge(gallery.dataset, shown)
    ranking = sorted(titled, key=lambda name: _rank(titled[name], verdict.best))
    compared = [_comparison(claim.pair, titled) for claim in claims]
    scores, notes = page_tables.scores(shown)
    runs = {run.folder: run for own in details.values() for run in own.runs}.values()
    page = _render(
        version=__version__,
        dataset=DATASETS.get(rows[0].dataset, rows[0].dataset),
        is_synthetic=rows[0].dataset == "synthetic",
        seeds=rows[0].seeds,
        verdict=verdict,
        best=row_cells(verdict.best) if verdict.best else None,
        best_is_outscored=min(shown, key=lambda row: _rank(row, best=None)) is not verdict.best,
        best_caveats=join_notes(caveats(verdict.best)) if verdict.best else "",
        groups=group_by_paper(claims, compared),
        gallery=gallery_data(gallery, rows, details, ranking),
        scores=scores,
        notes=notes,
        wording=page_tables.wording(gallery.dataset, shown),
        comparisons=page_tables.comparisons(compared) if compared else None,
        bars=page_tables.interval_bars(compared),
        models=[_model_section(row, details) for row in rows],
        curves=page_curves.overview_charts(shown),
        sweeps=[_sweep_section(sweep) for sweep in sweeps],
        encoders=list(page_tables.encoders(details.values())),
        topics=[(TOPICS[run.stage], top_words(run.folder, 10)) for run in runs if run.stage in TOPICS],
    )
    write_text(path, page)


def _render(**values: Any) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    html, css, js = (
        (files(__package__) / f"page.{name}").read_text("utf-8") for name in ("html", "css", "js")
    )
    return environment.from_string(html).render(style=css, script=js, **values)


def _rank(row: TableRow, best: TableRow | None) -> tuple[bool, bool, float]:
    """Return a sort key that puts the best row first, and the others in the order of validation CIDEr."""
    return row is not best, row.is_nearest, -float(row_cells(row)["val_cider"] or 0)


def _comparison(pair: Pair, titled: Mapping[str, TableRow]) -> dict[str, str]:
    """Return the pair's line of `comparisons.csv`, with readable names.

    The notes on the dataset are left out, because the page shows them under the scores.
    """
    control = titled[pair.control].name if pair.control else ""
    pair = replace(
        pair, baseline=titled[pair.baseline.name], method=titled[pair.method.name], control=control
    )
    line, notes = comparison_cells(pair) | other_metric_cells(pair), pair_notes(pair)
    if line["verdict"] == NOT_COUNTED:
        notes += [f"{row.name}: {SEEN}" for row in (pair.baseline, pair.method) if row.is_pretrained]
    return line | {"notes": join_notes(notes)}


def _model_section(row: TableRow, details: Mapping[str, RowDetails]) -> dict[str, Any]:
    """Return what the page shows of one row: what it is, its curves, its settings and its runs."""
    own = details[row.name]
    baseline = details.get(own.baseline)
    return {
        "name": row.name,
        "title": own.title,
        "summary": own.summary,
        "features": row.features,
        "is_baseline": row.is_baseline,
        "baseline": own.baseline,
        "baseline_title": baseline.title if baseline else "",
        "charts": page_curves.row_charts(row),
        "chosen": page_curves.chosen_epochs(row),
        "settings": page_tables.settings(own.settings, baseline.settings if baseline else {}),
        "runs": [(f"{run.stage}/{run.folder.name}", read_json(run.record)) for run in own.runs],
    }


def _sweep_section(sweep: Sweep) -> dict[str, Any]:
    return {
        "name": sweep.name,
        "row": sweep.title,
        "table": page_tables.trials(sweep),
        "plots": {key: base64.b64encode(sweep_svg(sweep, key)).decode() for key in sweep.trials[0]},
    }
