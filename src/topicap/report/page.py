"""`results/report.html`: one page that needs no network. The template escapes every text that it is given."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from topicap import __version__
from topicap.io.files import write_text
from topicap.io.text import read_json
from topicap.report import charts, page_tables
from topicap.report.comparisons import comparison_cells, pair_notes
from topicap.report.inputs import Gallery, Pair, Provenance, Sweep, TableRow, TrainedModel
from topicap.report.notes import caveats, join_notes
from topicap.report.page_gallery import gallery_of
from topicap.report.sweep_plot import sweep_figure
from topicap.report.table import row_cells
from topicap.report.verdict import judge
from topicap.topics.stored import top_words
from topicap.training.curve import read_curve

TOPICS = {"caption_topics": "the prior of CLTA", "image_topics": "the classifier's labels"}
DATASETS = {
    "own": "your photographs",
    "synthetic": "generated scenes",
    "coco": "COCO",
    "flickr8k": "Flickr8k",
    "flickr30k": "Flickr30k",
}


def write_page(
    path: Path,
    rows: Sequence[TableRow],
    pairs: Sequence[Pair],
    gallery: Gallery,
    sweeps: Sequence[Sweep],
    models: Mapping[str, TrainedModel],
    provenance: Mapping[str, Sequence[Provenance]],
) -> None:
    """The last two are by row: its first seed's model, and all that it was made from."""
    verdict = judge(gallery.dataset, rows)
    # The notes on the dataset stand once, under the scores.
    compared = [comparison_cells(pair) | {"notes": join_notes(pair_notes(pair))} for pair in pairs]
    drawn, (scores, notes) = [row for row in compared if row["low"]], page_tables.scores(rows)
    curves = {
        (row.training, row.model): list(map(read_curve, row.captioners))
        for row in rows
        if row.training in charts.TRAININGS
    }
    runs = list({run.folder: run for lineage in provenance.values() for run in lineage}.values())
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    own = {name: (files(__package__) / f"page.{name}").read_text("utf-8") for name in ("html", "css", "js")}
    page = environment.from_string(own["html"]).render(
        style=own["css"],
        script=own["js"],
        version=__version__,
        dataset=DATASETS.get(rows[0].dataset, rows[0].dataset),
        is_synthetic=rows[0].dataset == "synthetic",
        verdict=verdict,
        best=row_cells(verdict.best) if verdict.best else None,
        best_caveats=join_notes(caveats(verdict.best)) if verdict.best else "",
        claims=compared,
        gallery=gallery_of(gallery, rows, models),
        scores=scores,
        notes=notes,
        wording=page_tables.wording(gallery.dataset, rows),
        comparisons=page_tables.comparisons(compared) if compared else None,
        differences=charts.differences(drawn) if drawn else None,
        curves=charts.curves(curves),
        sweeps=[
            (sweep, page_tables.trials(sweep), charts.encoded(sweep_figure([sweep]))) for sweep in sweeps
        ],
        encoders=list(page_tables.encoders(provenance)),
        topics=[(TOPICS[run.stage], top_words(run.folder, 10)) for run in runs if run.stage in TOPICS],
        provenance=provenance,
        read_json=read_json,
    )
    write_text(path, page)
