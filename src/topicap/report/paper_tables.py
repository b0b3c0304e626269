"""The CSV tables that follow the layout of one of the two papers.

The column `source` says whether a line is `published`, `measured` here, or `computed` from measured lines.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from topicap.io.files import read_record, write_csv
from topicap.io.shared_paths import run_path, shorten_paths_in_message
from topicap.report.inputs import Encoder, Pair, TableRow
from topicap.report.labels import DIFFERENCE, TRAININGS
from topicap.report.notes import join_notes, training_notes
from topicap.report.published import (
    GUIDED_METRICS,
    GUIDED_TABLE1,
    GUIDED_TABLE3,
    GUIDED_TABLE4,
    PRIOR_METRICS,
    PRIOR_TABLE1,
    PRIOR_TABLE2,
    PRIOR_TABLE2_NOTES,
)
from topicap.report.table import (
    cells,
    data_notes,
    further_scores,
    mean_scores,
    published_scores,
    row_cells,
    scoring_notes,
)

Line = dict[str, Any]
FIRST_COLUMNS = ("model", "source", "dataset", "features")


def write_prior_table1(
    path: Path,
    dataset: str,
    note: str,
    scores: Mapping[str, Path],
    budget: Mapping[str, int],
    as_published: Collection[str],
) -> None:
    """Write the auto-encoders' scores. `as_published` names the kinds with the paper's data and settings."""
    lines: list[Line] = []
    for kind, run in scores.items():
        record = read_record(run, "scores")
        bleu4, loss = PRIOR_TABLE1[kind] if kind in as_published else (None, None)
        figures = {
            "bleu4": record["bleu4"],
            "loss": record["loss"],
            "published_bleu4": bleu4,
            "published_loss": loss,
        }
        notes = join_notes([note, *map(shorten_paths_in_message, record["notes"])])
        label: Line = {"model": kind, "dataset": dataset, **budget}
        lines.append({**label, **cells(figures), "notes": notes, "run": run_path(run)})
    write_csv(path, lines)


def write_prior_table2(path: Path, comparisons: Sequence[Sequence[Pair]]) -> None:
    """Write the systems that the paper quotes, and then each baseline, its method and their difference.

    Each of `comparisons` holds two pairs: one after cross-entropy and one after self-critical training.
    A line is followed by the paper's own scores for it, if its rows have the paper's data and settings.
    """
    quoted_columns = _by_training(PRIOR_METRICS)
    lines: list[Line] = [
        {"model": name, "source": "published", "dataset": "coco"}
        | dict(zip(quoted_columns, scores, strict=True))
        for name, scores in PRIOR_TABLE2.items()
    ]
    metrics = [*PRIOR_METRICS, *further_scores(comparisons[0][0].baseline)]
    columns = _by_training(metrics)
    for pairs in comparisons:
        baselines, methods = [pair.baseline for pair in pairs], [pair.method for pair in pairs]
        baseline, method = _measured_line(baselines, metrics), _measured_line(methods, metrics)
        published_baseline, published_method = _published_line(baselines), _published_line(methods)
        label = {"model": DIFFERENCE + baseline["model"], "dataset": method["dataset"]}
        difference = label | _differences(baseline, method, columns) | {"notes": _difference_notes(pairs)}
        published_difference = label | _differences(published_baseline, published_method, columns, decimals=1)
        for ours, published in (
            (baseline, published_baseline),
            (method, published_method),
            (difference | {"source": "computed"}, published_difference),
        ):
            lines.append(ours)
            if any(column in published for column in columns):
                lines.append(published | {"source": "published"})
    write_csv(path, lines, [*FIRST_COLUMNS, *columns, "notes"])


def _by_training(metrics: Sequence[str]) -> list[str]:
    """Return a column for each kind of training and each metric, such as `xe_cider`."""
    return [f"{training}_{metric}" for training, metric in product(TRAININGS, metrics)]


def _measured_line(rows: Sequence[TableRow], metrics: Sequence[str]) -> Line:
    """Return one line with the scores of a model's cross-entropy row and of its self-critical row."""
    line = {
        "model": rows[0].model,
        "source": "measured",
        "dataset": rows[0].dataset,
        "features": rows[0].features,
    }
    for training, row in zip(TRAININGS, rows, strict=True):
        scores = mean_scores(row)
        line |= cells({f"{training}_{metric}": scores[metric] for metric in metrics})
    notes = [note for row in rows for note in (*data_notes(row), *scoring_notes(row))]
    notes += [f"{row.name}: {note}" for row in rows for note in training_notes(row)]
    return line | {"notes": join_notes(notes)}


def _published_line(rows: Sequence[TableRow]) -> Line:
    """Return published scores as one line, leaving out rows whose data or settings are not the paper's."""
    line: Line = {
        "model": rows[0].model,
        "dataset": "coco",
        "notes": PRIOR_TABLE2_NOTES.get(rows[0].model, ""),
    }
    for training, row in zip(TRAININGS, rows, strict=True):
        scores = published_scores(row)
        line |= {f"{training}_{metric}": scores[metric] for metric in PRIOR_METRICS if metric in scores}
    return line


def _differences(baseline: Line, method: Line, columns: Sequence[str], decimals: int = 2) -> dict[str, str]:
    """Return the method's score minus the baseline's, for each column in which both have one."""
    return {
        column: f"{float(method[column]) - float(baseline[column]):+.{decimals}f}"
        for column in columns
        if method.get(column) and baseline.get(column)
    }


def _difference_notes(pairs: Sequence[Pair]) -> str:
    """Return the verdict on each difference in CIDEr, and what else could explain the difference."""
    # These import SciPy, which a dry run does not need.
    from topicap.metrics.comparison import NEEDS_SEEDS
    from topicap.report.comparisons import MORE_SEEDS, comparison_cells, pair_notes

    notes = []
    for pair in pairs:
        verdict = comparison_cells(pair)["verdict"]
        if verdict == NEEDS_SEEDS:
            notes.append(MORE_SEEDS)
        elif verdict:
            notes.append(f"{pair.method.training}_cider: {verdict}")
        notes += pair_notes(pair)
    return join_notes(notes)


def write_guided_table1(path: Path, rows: Sequence[TableRow]) -> None:
    """Write the paper's comparison of published systems, which ends with its own model, and then our rows."""
    lines: list[Line] = [
        {"model": name, "source": "published", "dataset": "coco"}
        | dict(zip(GUIDED_METRICS, scores, strict=True))
        for name, scores in GUIDED_TABLE1.items()
    ]
    metrics = [*GUIDED_METRICS, *further_scores(rows[0])]
    for row in rows:
        scores = mean_scores(row)
        label = {"model": row.model, "source": "measured", "dataset": row.dataset, "features": row.features}
        measured = cells({metric: scores[metric] for metric in metrics})
        lines.append(label | measured | {"notes": row_cells(row)["notes"]})
    write_csv(path, lines, [*FIRST_COLUMNS, *metrics, "notes"])


def write_guided_table3(path: Path, encoder: Encoder) -> None:
    """Write the topic classifier's precision and recall, under the paper's."""
    scores = read_record(encoder.run, "scores")["scores"]
    lines = [{"model": name, **cells(values)} for name, values in scores.items()]
    _write_under_published(path, lines, GUIDED_TABLE3, encoder)


def write_guided_table4(path: Path, encoder: Encoder) -> None:
    """Write the order embeddings' recall in caption retrieval, under the paper's."""
    pools = read_record(encoder.run, "scores")["pools"]
    lines = [
        pool | cells({name: pool[name] for name in ("recall1", "recall5", "recall10")}) for pool in pools
    ]
    _write_under_published(path, lines, GUIDED_TABLE4, encoder)


def _write_under_published(
    path: Path, lines: Sequence[Line], published: Mapping[str, Mapping[str, float]], encoder: Encoder
) -> None:
    quoted = [{"dataset": name, "source": "published", **scores} for name, scores in published.items()]
    label = {"dataset": encoder.dataset, "source": "measured", "features": encoder.features}
    notes = {"notes": f"validation images; {encoder.note}", "run": run_path(encoder.run)}
    write_csv(path, [*quoted, *({**label, **line, **notes} for line in lines)])
