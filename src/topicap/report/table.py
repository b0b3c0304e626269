"""The CSV tables of the config's rows: their scores, their test captions and their diagnostics."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from topicap.data.stored import read_split
from topicap.inference.captions_file import read_captions
from topicap.io.files import read_record, write_csv
from topicap.io.shared_paths import run_path, shorten_paths_in_message
from topicap.metrics.comparison import bootstrap_interval
from topicap.report.inputs import Diagnostic, TableRow
from topicap.report.notes import SEEN, join_notes, kept_its_start, kept_weights_note, training_notes
from topicap.text.words import plain_words
from topicap.topics.stored import top_words
from topicap.training.curve import best_epoch, read_curve

# The table of scores always has these columns, even for a metric that was not computed.
USUAL_METRICS = ("bleu1", "bleu2", "bleu3", "bleu4", "meteor", "rouge_l", "cider", "spice")
# A user's metric with one of these names gets the suffix `_score`, so that it replaces no other column.
RESERVED_COLUMNS = {
    *("paper", "model", "source", "training", "dataset", "features", "seeds", "val_cider", "best_epoch"),
    *("train_share", "attention", "topics", "sae", "words", "beam", "notes", "run"),
    *("loss", "precision", "recall", "f1", "f2"),  # LaTeX tables take these for other tables' columns.
}


def cells(figures: Mapping[str, float | None]) -> dict[str, str]:
    """Format numbers with two decimals. A number that could not be computed gives an empty cell, never 0."""
    return {name: "" if value is None else f"{value:.2f}" for name, value in figures.items()}


def write_table(path: Path, rows: Sequence[TableRow]) -> None:
    """Write the rows' scores, each followed by its published value if a paper gives one for any row."""
    lines = [row_cells(row) for row in rows]
    for metric in USUAL_METRICS:
        if metric != "cider" and not any(line[f"published_{metric}"] for line in lines):
            for line in lines:
                del line[f"published_{metric}"]
    write_csv(path, lines)


def row_cells(row: TableRow) -> dict[str, Any]:
    """Return the row's line of the table of scores, by column. Each score is a mean over the seeds."""
    scores, published = mean_scores(row), published_scores(row)
    best_epochs = [best_epoch(read_curve(run))["epoch"] for run in row.captioners]
    line = {
        # What was trained, and on which data.
        "paper": row.paper,
        "model": row.model,
        "training": row.training,
        **row.more_columns,
        "dataset": row.dataset,
        "features": row.features,
        "seeds": " ".join(map(str, row.seeds)),
        # The validation score, by which models are chosen.
        **cells({"val_cider": val_cider(row.captioners)}),
        "best_epoch": " ".join(f"{epoch:.0f}" for epoch in best_epochs),
        # The test scores, with all of CIDEr's columns first.
        **cells({"cider": scores["cider"], **_cider_spread(row)}),
        "published_cider": published.get("cider", ""),
    }
    for metric in USUAL_METRICS:
        line |= cells({metric: scores[metric]})
        line[f"published_{metric}"] = published.get(metric, "")

    lengths = [len(plain_words(text)) for run in row.captions for text in read_captions(run).values()]
    return line | {
        **further_scores(row),
        **cells({"words": fmean(lengths)}),
        "beam": row.beam,
        "notes": join_notes([*data_notes(row), *training_notes(row), *scoring_notes(row)]),
        "run": " ".join(map(run_path, row.captions)),
    }


def mean_scores(row: TableRow) -> dict[str, float | None]:
    """Return the mean over seeds of the usual metrics and of every other that was scored, or None."""
    by_seed = [read_record(run, "scores")["values"] for run in row.scores]
    means = {}
    for metric in dict.fromkeys([*USUAL_METRICS, *by_seed[0]]):
        values = [scores.get(metric) for scores in by_seed]
        column = f"{metric}_score" if metric in RESERVED_COLUMNS else metric
        means[column] = None if None in values else fmean(values)
    return means


def further_scores(row: TableRow) -> dict[str, str]:
    """Return the cells of the metrics that are not among the usual ones, such as a user's own."""
    return cells({name: mean for name, mean in mean_scores(row).items() if name not in USUAL_METRICS})


def _cider_spread(row: TableRow) -> dict[str, float | None]:
    """Return CIDEr's 95% interval over the test images, and its standard deviation over the seeds."""
    runs = [read_record(run, "scores") for run in row.scores]
    by_seed = [run["values"].get("cider") for run in runs]
    if None in by_seed:
        return {"cider_low": None, "cider_high": None, "cider_sd": None}
    low, high = bootstrap_interval(np.mean([run["cider_per_image"] for run in runs], axis=0))
    return {"cider_low": low, "cider_high": high, "cider_sd": stdev(by_seed) if len(runs) > 1 else None}


def val_cider(captioners: Iterable[Path]) -> float:
    """Return the mean over these runs of the best epoch's validation CIDEr, with greedy decoding."""
    return fmean(best_epoch(read_curve(run))["val_cider"] for run in captioners)


def published_scores(row: TableRow) -> Mapping[str, float]:
    """Return the paper's scores by metric, or none if the row skipped some of the paper's images."""
    return {} if _skipped_images(row) else row.published


def published_cider(row: TableRow) -> float | None:
    """Return the paper's CIDEr, or None if the row skipped some of the paper's images."""
    return None if _skipped_images(row) else row.published_cider


def data_notes(row: TableRow) -> list[str]:
    """Return the notes on the row's dataset, and on which images its pretrained parts may have seen."""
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


def write_captions(path: Path, dataset: Path, rows: Sequence[TableRow]) -> None:
    """Write a line for each test image, with its first reference and each row's caption (first seed)."""
    captions_by_row = {row.name: read_captions(row.captions[0]) for row in rows}
    lines = []
    for image in read_split(dataset, "test"):
        generated = {name: captions.get(image.id, "") for name, captions in captions_by_row.items()}
        lines.append({"image": image.file, "true_caption": image.texts[0], **generated})
    write_csv(path, lines)


def write_topics(path: Path, topics: Path) -> None:
    """Write the 20 most probable words of each topic of an LDA model."""
    words = top_words(topics, 20)
    write_csv(path, [{"topic": number, "words": " ".join(own)} for number, own in enumerate(words)])


def write_captioner_diagnostics(path: Path, diagnostics: Sequence[Diagnostic]) -> None:
    """Write a line for each row and seed, with what the stage `diagnostics` measured on its captioner."""
    lines = []
    for diagnostic in diagnostics:
        notes = list(diagnostic.share_notes)
        if kept_its_start(diagnostic.model):
            notes.append(kept_weights_note(diagnostic.training, [diagnostic.seed]))
        label = {"row": diagnostic.row, "seed": diagnostic.seed}
        lines.append({**label, **_measurements(diagnostic), "notes": join_notes(notes)})
    write_csv(path, lines)


def write_auto_encoder_diagnostics(path: Path, diagnostics: Sequence[Diagnostic]) -> None:
    """Write a line for each auto-encoder, under the name of the first row that uses it."""
    lines: dict[Path, dict[str, Any]] = {}
    for diagnostic in diagnostics:
        last_columns = {"notes": join_notes(diagnostic.share_notes), "run": run_path(diagnostic.model)}
        lines.setdefault(
            diagnostic.model, {"row": diagnostic.row, **_measurements(diagnostic), **last_columns}
        )
    write_csv(path, list(lines.values()))


def _measurements(diagnostic: Diagnostic) -> dict[str, Any]:
    record = read_record(diagnostic.run, "diagnostics")
    return record["facts"] | cells(record["scores"])
