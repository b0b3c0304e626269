"""The prior-knowledge paper's Tables 1 and 2."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from topicap.io.files import write_csv
from topicap.io.records import read_record
from topicap.report.inputs import TableRow
from topicap.report.published import PRIOR_METRICS, PRIOR_TABLE1, PRIOR_TABLE2
from topicap.report.table import cells, join_notes, row_cells
from topicap.training.settings import TRAININGS

FIGURES = [f"{training}_{metric}" for training, metric in product(TRAININGS, PRIOR_METRICS)]


def write_table1(
    path: Path,
    dataset: str,
    note: str,
    scores: Mapping[str, Path],
    budget: Mapping[str, int],
    as_published: bool,
) -> None:
    rows = []
    for kind, folder in scores.items():
        found, (bleu4, loss) = (
            read_record(folder, "scores"),
            PRIOR_TABLE1[kind] if as_published else (None, None),
        )
        figures = {
            "bleu4": found["bleu4"],
            "loss": found["loss"],
            "published_bleu4": bleu4,
            "published_loss": loss,
        }
        notes = join_notes([note, *found["notes"]])
        rows.append(
            {"model": kind, "dataset": dataset, **budget, **cells(figures), "run": folder, "notes": notes}
        )
    write_csv(path, rows)


def write_table2(path: Path, pairs: Sequence[Sequence[Sequence[TableRow]]]) -> None:
    """The quoted systems, then for each pair its baseline, its method, and their difference as printed."""
    rows: list[dict[str, Any]] = [
        {"model": name, "source": "published", "dataset": "coco", **dict(zip(FIGURES, figures, strict=True))}
        for name, figures in PRIOR_TABLE2.items()
    ]
    for pair in pairs:
        baseline, method = map(_both_trainings, pair)
        gain = {
            name: f"{float(method[name]) - float(baseline[name]):+.2f}"
            if method[name] and baseline[name]
            else ""
            for name in FIGURES
        }
        label = {
            "model": f"improvement over {baseline['model']}",
            "source": "computed",
            "dataset": method["dataset"],
        }
        rows += [baseline, method, label | gain]
    write_csv(path, rows, ["model", "source", "dataset", "features", *FIGURES, "notes"])


def _both_trainings(both: Sequence[TableRow]) -> dict[str, str]:
    rows = [row_cells(row) for row in both]
    return {
        **{column: rows[0][column] for column in ("model", "dataset", "features")},
        "source": "measured",
        **{f"{row['training']}_{metric}": row[metric] for row in rows for metric in PRIOR_METRICS},
        "notes": join_notes(row["notes"] for row in rows),
    }
