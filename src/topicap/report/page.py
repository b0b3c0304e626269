"""`results/report.html`: one page that needs no other file and no network."""

import json
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from topicap import __version__
from topicap.io.files import read_csv, write_text
from topicap.io.records import read_record
from topicap.pipeline.artefact import FINISHED, SETTINGS
from topicap.report import charts
from topicap.report.comparisons import comparison_row
from topicap.report.gallery import Gallery
from topicap.report.page_gallery import gallery_of
from topicap.report.table import Described, row_name, table_row
from topicap.report.text_tables import Rows, condensed, is_numeric
from topicap.topics.stored import top_words

TOPICS = {"caption_topics": "the prior of CLTA", "image_topics": "the classifier's labels"}


def write_page(
    path: Path,
    rows: Sequence[Described],
    pairs: Sequence[Sequence[Described]],
    gallery: Gallery,
) -> None:
    """Each row also has its `captioners`, its `store` of features, and its `lineage` of work folders."""
    compared = [comparison_row(*pair) for pair in pairs]
    drawn = [row for row in compared if row["low"]]
    curves = {row_name(row): [read_csv(Path(run, "curve.csv")) for run in row["captioners"]] for row in rows}
    runs = list(dict.fromkeys(Path(folder) for row in rows for folder in row["lineage"]))
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.from_string((files(__package__) / "page.html").read_text("utf-8")).render(
        version=__version__,
        dataset=rows[0]["dataset"],
        note=rows[0]["note"],
        table=_table([table_row(row) for row in rows]),
        comparisons=_table(compared) if compared else None,
        differences=charts.differences(drawn) if drawn else None,
        curves=charts.curves(curves),
        encoders=list(_encoders(runs)),
        topics=[
            (run.name, TOPICS[run.parent.name], top_words(run, 10))
            for run in runs
            if run.parent.name in TOPICS
        ],
        photos=gallery_of(gallery, rows),
        provenance={row_name(row): [_provenance(Path(folder)) for folder in row["lineage"]] for row in rows},
    )
    write_text(path, page)


def _table(rows: Rows) -> dict[str, Any]:
    columns, shared = condensed(rows)
    head, *body = zip(*columns, strict=True)
    return {"head": head, "body": body, "numeric": list(map(is_numeric, columns)), "shared": shared}


def _encoders(runs: Sequence[Path]) -> Iterator[tuple[str, dict[str, Any]]]:
    def rounded(values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: f"{value:.2f}" if isinstance(value, float) else value for name, value in values.items()}

    for run in runs:
        if run.parent.name == "classifier":
            scores = read_record(run, "scores")["scores"]
            yield (
                f"Topic classifier, {run.name}",
                _table([{"model": n, **rounded(s)} for n, s in scores.items()]),
            )
        elif run.parent.name == "retrieval":
            yield (
                f"Caption retrieval, {run.name}",
                _table(list(map(rounded, read_record(run, "scores")["pools"]))),
            )


def _provenance(folder: Path) -> dict[str, Any]:
    frozen, finished = (
        json.loads((folder / name).read_text(encoding="utf-8")) for name in (SETTINGS, FINISHED)
    )
    return {
        "folder": f"{folder.parent.name}/{folder.name}",
        "seconds": finished["seconds"],
        "versions": ", ".join(f"{name} {version}" for name, version in finished["versions"].items()),
        "settings": json.dumps(frozen["settings"], ensure_ascii=False),
    }
