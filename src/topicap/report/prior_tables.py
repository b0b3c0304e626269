"""The prior-knowledge paper's Tables 1 and 2."""

from collections.abc import Collection, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from topicap.io.files import write_csv
from topicap.io.records import read_record
from topicap.io.shared_paths import run_path, shorten_paths_in_message
from topicap.report.inputs import Pair, TableRow
from topicap.report.notes import join_notes, training_notes
from topicap.report.published import PRIOR_METRICS, PRIOR_TABLE1, PRIOR_TABLE2
from topicap.report.table import cells, data_notes, row_cells, scoring_notes
from topicap.training.settings import TRAININGS

FIGURES = [f"{training}_{metric}" for training, metric in product(TRAININGS, PRIOR_METRICS)]


def write_table1(
    path: Path,
    dataset: str,
    note: str,
    scores: Mapping[str, Path],
    budget: Mapping[str, int],
    as_published: Collection[str],
) -> None:
    """Write the auto-encoders' scores. `as_published` names the kinds with the paper's data and settings."""
    rows: list[dict[str, Any]] = []
    for kind, folder in scores.items():
        found = read_record(folder, "scores")
        bleu4, loss = PRIOR_TABLE1[kind] if kind in as_published else (None, None)
        figures = {
            "bleu4": found["bleu4"],
            "loss": found["loss"],
            "published_bleu4": bleu4,
            "published_loss": loss,
        }
        notes = join_notes([note, *map(shorten_paths_in_message, found["notes"])])
        label: dict[str, Any] = {"model": kind, "dataset": dataset, **budget}
        rows.append({**label, **cells(figures), "notes": notes, "run": run_path(folder)})
    write_csv(path, rows)


def write_table2(path: Path, comparisons: Sequence[Sequence[Pair]]) -> None:
    """Write the quoted systems, and then each baseline, its method and their difference.

    Each of `comparisons` holds a pair for each way of training.
    """
    rows: list[dict[str, Any]] = [
        {"model": name, "source": "published", "dataset": "coco", **dict(zip(FIGURES, figures, strict=True))}
        for name, figures in PRIOR_TABLE2.items()
    ]
    for pairs in comparisons:
        baseline = _both_trainings([pair.baseline for pair in pairs])
        method = _both_trainings([pair.method for pair in pairs])
        differences = {
            name: f"{float(method[name]) - float(baseline[name]):+.2f}"
            for name in FIGURES
            if method[name] and baseline[name]
        }
        label = {
            "model": f"difference from {baseline['model']}",
            "source": "computed",
            "dataset": method["dataset"],
            "notes": _difference_notes(pairs),
        }
        rows += [baseline, method, label | differences]
    write_csv(path, rows, ["model", "source", "dataset", "features", *FIGURES, "notes"])


def _both_trainings(rows: Sequence[TableRow]) -> dict[str, str]:
    lines = [row_cells(row) for row in rows]
    notes = [note for row in rows for note in (*data_notes(row), *scoring_notes(row))]
    notes += [f"{row.name}: {note}" for row in rows for note in training_notes(row)]
    return {
        **{column: lines[0][column] for column in ("model", "dataset", "features")},
        "source": "measured",
        **{f"{line['training']}_{metric}": line[metric] for line in lines for metric in PRIOR_METRICS},
        "notes": join_notes(notes),
    }


def _difference_notes(pairs: Sequence[Pair]) -> str:
    """Return the verdict on each difference in CIDEr, and what else could explain it."""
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
