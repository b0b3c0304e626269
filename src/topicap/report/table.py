"""The table of captioners, which `results/table2.csv` and the papers' ablations share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from topicap.data.stored import read_split
from topicap.inference.captions_file import read_captions
from topicap.io.files import write_csv
from topicap.io.records import read_record
from topicap.metrics.intervals import bootstrap_interval
from topicap.metrics.scoring import COLUMNS
from topicap.report.inputs import TableRow
from topicap.text.tokens import tokenize
from topicap.topics.stored import top_words
from topicap.training.curve import Curve, best_epoch, read_curve, was_still_improving

SEEN = "its pretrained model may have seen COCO and Flickr, test images included"


def cells(figures: Mapping[str, float | None]) -> dict[str, str]:
    """A figure that could not be computed is empty, never 0."""
    return {name: "" if value is None else f"{value:.2f}" for name, value in figures.items()}


def join_notes(notes: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(note for note in notes if note))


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
    for column in COLUMNS:
        values = [run["values"][column] for run in runs]
        figures[column] = None if None in values else fmean(values)
    figures["cider_low"] = figures["cider_high"] = figures["cider_sd"] = None
    if figures["cider"] is not None:
        per_image = np.mean([run["cider_per_image"] for run in runs], axis=0)
        figures["cider_low"], figures["cider_high"] = bootstrap_interval(per_image)
        figures["cider_sd"] = stdev(run["values"]["cider"] for run in runs) if len(runs) > 1 else None

    notes = [row.note, row.features_note, SEEN * row.is_pretrained]
    if skipped := read_record(row.captions[0], "summary")["unreadable_images"] + row.missing_images:
        notes.append(f"missing or unreadable images skipped: {skipped}")
    curves = [read_curve(run) for run in row.captioners]
    notes += _training_notes(row, curves)
    lengths = [len(tokenize(text)) for run in row.captions for text in read_captions(run).values()]
    return {
        **{"paper": row.paper, "model": row.model, "training": row.training, **row.more_columns},
        **{"dataset": row.dataset, "features": row.features},
        "seeds": " ".join(map(str, row.seeds)),
        **cells(figures),
        "published_cider": row.published_cider or "",
        "run": " ".join(map(str, row.captions)),
        "notes": join_notes([*notes, *(note for run in runs for note in run["notes"])]),
        **cells({"val_cider": val_cider(row.captioners)}),
        "best_epoch": " ".join(f"{best_epoch(curve)['epoch']:.0f}" for curve in curves),
        **cells({"words": fmean(lengths)}),
        "beam": row.beam,
    }


def val_cider(captioners: Iterable[Path]) -> float:
    """Of the kept epochs, decoded greedily, as a mean over seeds."""
    return fmean(best_epoch(read_curve(run))["val_cider"] for run in captioners)


def _training_notes(row: TableRow, curves: Sequence[Curve]) -> Iterator[str]:
    def seeds(where: Callable[[Curve], bool]) -> str:
        found = [str(seed) for seed, curve in zip(row.seeds, curves, strict=True) if where(curve)]
        return " and ".join(f"seed {seed}" for seed in found)

    if row.start_from:
        yield f"started from {row.start_from}"
    if kept := seeds(lambda curve: len(curve) > 1 and best_epoch(curve)["epoch"] == 0):
        how, weights = ("SCST", "cross-entropy") if row.training == "scst" else ("training", "starting")
        yield f"{how} did not improve on validation, so {kept} kept its {weights} weights"
    if improving := seeds(was_still_improving):
        yield f"the best epoch of {improving} was its last, so more epochs may help"


def write_topics(path: Path, topics: Path) -> None:
    write_csv(path, [{"topic": n, "words": " ".join(words)} for n, words in enumerate(top_words(topics, 20))])
