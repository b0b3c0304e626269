"""`results/report.html`: one self-contained page with its charts. The template escapes all text."""

import base64
import io
from collections.abc import Mapping, Sequence
from importlib.resources import files
from itertools import cycle, product
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from topicap import __version__
from topicap.io.files import write_text
from topicap.io.text import read_json
from topicap.report import labels, page_tables
from topicap.report.comparisons import comparison_cells, other_metric_cells, pair_notes
from topicap.report.figures import sweep_figure
from topicap.report.inputs import Gallery, Pair, Provenance, Sweep, TableRow
from topicap.report.notes import caveats, join_notes
from topicap.report.page_gallery import gallery_data
from topicap.report.table import row_cells
from topicap.report.verdict import judge
from topicap.topics.stored import top_words
from topicap.training.curve import read_curve

TOPICS = {"caption_topics": "the prior of CLTA", "image_topics": "the classifier's labels"}
DATASETS = {"own": "your photographs", "synthetic": "generated scenes", **labels.DATASETS}
VERDICT_COLOURS = {"better": "#1b7f4b", "worse": "#b3372e"}
CURVES = {"val_cider": "validation CIDEr", "loss": "training loss"}


def write_page(
    path: Path,
    rows: Sequence[TableRow],
    pairs: Sequence[Pair],
    gallery: Gallery,
    sweeps: Sequence[Sweep],
    attention: Mapping[str, Path],
    provenance: Mapping[str, Sequence[Provenance]],
) -> None:
    """Write the report.

    `attention` and `provenance` are keyed by a row's name. They hold the run with the attention maps of the
    row's first seed, and all the runs that the row was made from.
    """
    verdict = judge(gallery.dataset, rows)
    # The notes on the dataset are left out here, because the page shows them under the scores.
    compared = [
        comparison_cells(pair) | other_metric_cells(pair) | {"notes": join_notes(pair_notes(pair))}
        for pair in pairs
    ]
    with_interval = [line for line in compared if line["low"]]
    scores, notes = page_tables.scores(rows)
    runs = list({run.folder: run for lineage in provenance.values() for run in lineage}.values())
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    sources = {
        name: (files(__package__) / f"page.{name}").read_text("utf-8") for name in ("html", "css", "js")
    }
    page = environment.from_string(sources["html"]).render(
        style=sources["css"],
        script=sources["js"],
        version=__version__,
        dataset=DATASETS.get(rows[0].dataset, rows[0].dataset),
        is_synthetic=rows[0].dataset == "synthetic",
        verdict=verdict,
        best=row_cells(verdict.best) if verdict.best else None,
        best_caveats=join_notes(caveats(verdict.best)) if verdict.best else "",
        claims=compared,
        gallery=gallery_data(gallery, rows, attention),
        scores=scores,
        notes=notes,
        wording=page_tables.wording(gallery.dataset, rows),
        comparisons=page_tables.comparisons(compared) if compared else None,
        differences=_difference_chart(with_interval) if with_interval else None,
        curves=_training_charts(rows),
        sweeps=[(sweep, page_tables.trials(sweep), _as_svg(sweep_figure([sweep]))) for sweep in sweeps],
        encoders=list(page_tables.encoders(provenance)),
        topics=[(TOPICS[run.stage], top_words(run.folder, 10)) for run in runs if run.stage in TOPICS],
        provenance=provenance,
        read_json=read_json,
    )
    write_text(path, page)


def _as_svg(figure: Figure) -> str:
    """Return a figure as SVG in base64, to embed in the page."""
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return base64.b64encode(svg.getvalue()).decode()


def _difference_chart(lines: Sequence[Mapping[str, Any]]) -> str:
    """Return a chart of the differences and their intervals in these lines of `comparisons.csv`."""
    figure = Figure(figsize=(6, 0.9 + 0.5 * len(lines)), layout="constrained")
    axes = figure.subplots()
    tick_labels = []
    for position, line in enumerate(lines):
        colour = VERDICT_COLOURS.get(line["verdict"], "#555555")
        axes.plot([float(line["low"]), float(line["high"])], [position] * 2, color=colour, linewidth=2)
        axes.plot(float(line["difference"]), position, "o", color=colour)
        suffix = " (not controlled)" if line["controlled"] == "no" else ""
        tick_labels.append(f"{line['method']}\nagainst {line['baseline']}{suffix}")
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(lines)), tick_labels, fontsize=9)
    axes.set(ylim=(len(lines) - 0.5, -0.5), xlabel="difference in test CIDEr, with its 95% interval")
    axes.grid(axis="x", alpha=0.3)
    return _as_svg(figure)


def _training_charts(rows: Sequence[TableRow]) -> dict[str, str]:
    """Return charts of the training curves by title, with a line for each model and seed."""
    trained = [row for row in rows if row.training in labels.TRAININGS]
    # tab20 has ten colours, each in a dark and a light shade. The first ten models get the dark ones.
    palette = [colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]
    colours = dict(zip(dict.fromkeys(row.model for row in trained), cycle(palette)))
    charts = {}
    for (training, name), (column, label) in product(labels.TRAININGS.items(), CURVES.items()):
        own_rows = [row for row in trained if row.training == training]
        if not own_rows:
            continue
        figure = Figure(figsize=(4.6, 3 + 0.1 * len(own_rows)), layout="constrained")
        axes, legend = figure.subplots(), {}
        for row in own_rows:
            for run in row.captioners:
                points = [(epoch["epoch"], epoch[column]) for epoch in read_curve(run) if column in epoch]
                (legend[row.model],) = axes.plot(*zip(*points, strict=True), ".-", color=colours[row.model])
        axes.set(title=f"{name}: {label}", xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
        figure.legend(
            list(legend.values()),
            list(legend),
            loc="outside lower center",
            ncols=2,
            frameon=False,
            fontsize=9,
        )
        charts[f"{name}: {label}"] = _as_svg(figure)
    return charts
