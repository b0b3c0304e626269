"""`results/report.html`: one page that needs no other file and no network."""

from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from topicap import __version__
from topicap.io.files import read_csv, write_text
from topicap.io.records import read_record
from topicap.io.text import read_json
from topicap.report import charts
from topicap.report.comparisons import comparison_row
from topicap.report.inputs import Gallery, Provenance, TableRow, TrainedModel
from topicap.report.page_gallery import gallery_of
from topicap.report.table import row_cells
from topicap.report.text_tables import Rows, condensed, is_numeric
from topicap.topics.stored import top_words

TOPICS = {"caption_topics": "the prior of CLTA", "image_topics": "the classifier's labels"}


def write_page(
    path: Path,
    rows: Sequence[TableRow],
    pairs: Sequence[tuple[TableRow, TableRow]],
    gallery: Gallery,
    models: Mapping[str, TrainedModel],
    captioners: Mapping[str, Sequence[Path]],
    provenance: Mapping[str, Sequence[Provenance]],
) -> None:
    """The last three are by row: its first seed's model, each seed's run, and all that it was made from."""
    compared = [comparison_row(*pair) for pair in pairs]
    drawn = [row for row in compared if row["low"]]
    curves = {name: [read_csv(run / "curve.csv") for run in runs] for name, runs in captioners.items()}
    runs = list({run.folder: run for lineage in provenance.values() for run in lineage}.values())
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.from_string((files(__package__) / "page.html").read_text("utf-8")).render(
        version=__version__,
        dataset=rows[0].dataset,
        note=rows[0].note,
        table=_table([row_cells(row) for row in rows]),
        comparisons=_table(compared) if compared else None,
        differences=charts.differences(drawn) if drawn else None,
        curves=charts.curves(curves),
        encoders=list(_encoders(runs)),
        topics=[(r.folder.name, TOPICS[r.stage], top_words(r.folder, 10)) for r in runs if r.stage in TOPICS],
        photos=gallery_of(gallery, rows, models),
        provenance=provenance,
        read_json=read_json,
    )
    write_text(path, page)


def _table(rows: Rows) -> dict[str, Any]:
    columns, shared = condensed(rows)
    head, *body = zip(*columns, strict=True)
    return {"head": head, "body": body, "numeric": list(map(is_numeric, columns)), "shared": shared}


def _encoders(runs: Sequence[Provenance]) -> Iterator[tuple[str, dict[str, Any]]]:
    def rounded(values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: f"{value:.2f}" if isinstance(value, float) else value for name, value in values.items()}

    for run in runs:
        if run.stage == "classifier":
            scores = read_record(run.folder, "scores")["scores"]
            yield (
                f"Topic classifier, {run.folder.name}",
                _table([{"model": n, **rounded(s)} for n, s in scores.items()]),
            )
        elif run.stage == "retrieval":
            yield (
                f"Caption retrieval, {run.folder.name}",
                _table(list(map(rounded, read_record(run.folder, "scores")["pools"]))),
            )
