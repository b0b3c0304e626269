"""The guided-attention paper's Tables 1, 3 and 4."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from topicap.io.files import write_csv
from topicap.io.records import read_record
from topicap.report.published import GUIDED_METRICS, GUIDED_TABLE1, GUIDED_TABLE3, GUIDED_TABLE4
from topicap.report.table import Described, cells, table_row

RECALLS = ("recall1", "recall5", "recall10")


def write_table1(path: Path, rows: Sequence[Described]) -> None:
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
    measured = [table_row(row) | {"source": "measured"} for row in rows]
    write_csv(path, [*quoted, *({column: row[column] for column in columns} for row in measured)], columns)


def write_table3(path: Path, dataset: str, note: str, features: str, run: str) -> None:
    rows = [{"model": name, **cells(scores)} for name, scores in read_record(run, "scores")["scores"].items()]
    _write_with_published(path, rows, GUIDED_TABLE3, dataset, note, features, run)


def write_table4(path: Path, dataset: str, note: str, features: str, run: str) -> None:
    rows = [
        pool | cells({name: pool[name] for name in RECALLS}) for pool in read_record(run, "scores")["pools"]
    ]
    _write_with_published(path, rows, GUIDED_TABLE4, dataset, note, features, run)


def _write_with_published(
    path: Path,
    rows: Sequence[Mapping[str, Any]],
    published: Mapping[str, Mapping[str, float]],
    dataset: str,
    note: str,
    features: str,
    run: str,
) -> None:
    quoted = [{"dataset": name, "source": "published", **figures} for name, figures in published.items()]
    label = {"dataset": dataset, "source": "measured", "features": features}
    write_csv(
        path,
        [*quoted, *({**label, **row, "run": run, "notes": f"validation images; {note}"} for row in rows)],
    )
