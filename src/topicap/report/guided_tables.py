"""The guided-attention paper's Tables 1, 3 and 4."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from topicap.io.files import write_csv
from topicap.io.records import read_record
from topicap.io.shared_paths import run_path
from topicap.report.inputs import TableRow
from topicap.report.published import GUIDED_METRICS, GUIDED_TABLE1, GUIDED_TABLE3, GUIDED_TABLE4
from topicap.report.table import cells, row_cells

RECALLS = ("recall1", "recall5", "recall10")


def write_table1(path: Path, rows: Sequence[TableRow]) -> None:
    columns = ["model", "source", "dataset", "features", *GUIDED_METRICS, "notes"]
    quoted = [
        {
            "model": name,
            "source": "published",
            "dataset": "coco",
            **dict(zip(GUIDED_METRICS, figures, strict=True)),
        }
        for name, figures in GUIDED_TABLE1.items()
    ]
    measured = [row_cells(row) | {"source": "measured"} for row in rows]
    write_csv(path, [*quoted, *({column: row[column] for column in columns} for row in measured)], columns)


@dataclass(frozen=True)
class Encoder:
    """A trained classifier or order embedding, and what it was trained on."""

    dataset: str
    note: str
    features: str
    run: Path


def write_table3(path: Path, encoder: Encoder) -> None:
    scores = read_record(encoder.run, "scores")["scores"]
    _write_with_published(
        path, [{"model": name, **cells(s)} for name, s in scores.items()], GUIDED_TABLE3, encoder
    )


def write_table4(path: Path, encoder: Encoder) -> None:
    pools = read_record(encoder.run, "scores")["pools"]
    rows = [pool | cells({name: pool[name] for name in RECALLS}) for pool in pools]
    _write_with_published(path, rows, GUIDED_TABLE4, encoder)


def _write_with_published(
    path: Path,
    rows: Sequence[Mapping[str, Any]],
    published: Mapping[str, Mapping[str, float]],
    encoder: Encoder,
) -> None:
    quoted = [{"dataset": name, "source": "published", **figures} for name, figures in published.items()]
    label = {"dataset": encoder.dataset, "source": "measured", "features": encoder.features}
    notes = {"notes": f"validation images; {encoder.note}", "run": run_path(encoder.run)}
    write_csv(path, [*quoted, *({**label, **row, **notes} for row in rows)])
