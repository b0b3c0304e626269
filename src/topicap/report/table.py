"""The table of captioners, which `results/table2.csv` and the papers' ablations share."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from topicap.data.stored import read_split
from topicap.inference.captions_file import read_captions
from topicap.io.files import write_csv
from topicap.io.records import read_record
from topicap.io.shared_paths import run_path, shorten_paths_in_message
from topicap.metrics.comparison import bootstrap_interval
from topicap.report.inputs import TableRow
from topicap.report.notes import SEEN, join_notes, training_notes
from topicap.text.tokens import tokenize
from topicap.topics.stored import top_words
from topicap.training.curve import best_epoch, read_curve

CIDER_COLUMNS = ("cider", "cider_low", "cider_high", "cider_sd")


def cells(figures: Mapping[str, float | None]) -> dict[str, str]:
    """A figure that could not be computed is empty, never 0."""
    return {name: "" if value is None else f"{value:.2f}" for name, value in figures.items()}


def write_captions(path: Path, dataset: Path, rows: Sequence[TableRow]) -> None:
    """A line for each test image: its first true caption, and each row's with its first seed."""
    written = {row.name: read_captions(row.captions[0]) for row in rows}
    lines = (
        {"image": image.file, "true_caption": image.texts[0]}
        | {n: found.get(image.id, "") for n, found in written.items()}
        for image in read_split(dataset, "test")
    )
    write_csv(path, list(lines))


def write_table(path: Path, rows: Sequence[TableRow]) -> None:
    write_csv(path, [row_cells(row) for row in rows])


def row_cells(row: TableRow) -> dict[str, Any]:
    """Figures are means over seeds. The interval is over test images, each scored by its mean over seeds."""
    runs = [read_record(folder, "scores") for folder in row.scores]
    figures: dict[str, float | None] = {}
    for column in runs[0]["values"]:
        values = [run["values"][column] for run in runs]
        figures[column] = None if None in values else fmean(values)
    figures["cider_low"] = figures["cider_high"] = figures["cider_sd"] = None
    if figures["cider"] is not None:
        per_image = np.mean([run["cider_per_image"] for run in runs], axis=0)
        figures["cider_low"], figures["cider_high"] = bootstrap_interval(per_image)
        figures["cider_sd"] = stdev(run["values"]["cider"] for run in runs) if len(runs) > 1 else None

    best_epochs = [best_epoch(read_curve(run))["epoch"] for run in row.captioners]
    lengths = [len(tokenize(text)) for run in row.captions for text in read_captions(run).values()]
    return {
        # What was trained, and on what.
        "paper": row.paper,
        "model": row.model,
        "training": row.training,
        **row.more_columns,
        "dataset": row.dataset,
        "features": row.features,
        "seeds": " ".join(map(str, row.seeds)),
        # The validation score, by which to choose.
        **cells({"val_cider": val_cider(row.captioners)}),
        "best_epoch": " ".join(f"{epoch:.0f}" for epoch in best_epochs),
        # The test scores, with all of CIDEr's columns first.
        **cells({column: figures[column] for column in CIDER_COLUMNS}),
        "published_cider": published_cider(row) or "",
        **cells({column: figures[column] for column in runs[0]["values"] if column != "cider"}),
        **cells({"words": fmean(lengths)}),
        "beam": row.beam,
        "notes": join_notes([*data_notes(row), *training_notes(row), *scoring_notes(row)]),
        "run": " ".join(map(run_path, row.captions)),
    }


def published_cider(row: TableRow) -> float | None:
    """Return the paper's figure, unless the row turned out to lack some of the paper's images."""
    return None if _skipped_images(row) else row.published_cider


def data_notes(row: TableRow) -> list[str]:
    """Return the notes on the row's dataset, and on what its pretrained parts may have seen."""
    notes = [row.note, row.features_note]
    if row.is_pretrained:
        notes.append(SEEN)
    if skipped := _skipped_images(row):
        notes.append(f"missing or unreadable images skipped: {skipped}")
    return [*notes, row.published_note]


def scoring_notes(row: TableRow) -> list[str]:
    """Return the notes on how the row was scored, and on why a metric is missing."""
    notes = (note for run in row.scores for note in read_record(run, "scores")["notes"])
    return [shorten_paths_in_message(note) for note in notes]


def _skipped_images(row: TableRow) -> int:
    return read_record(row.captions[0], "summary")["unreadable_images"] + row.missing_images


def val_cider(captioners: Iterable[Path]) -> float:
    """Of the kept epochs, decoded greedily, as a mean over seeds."""
    return fmean(best_epoch(read_curve(run))["val_cider"] for run in captioners)


def write_topics(path: Path, topics: Path) -> None:
    write_csv(path, [{"topic": n, "words": " ".join(words)} for n, words in enumerate(top_words(topics, 20))])
