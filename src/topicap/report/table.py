"""`results/table2.csv`, and how it is shown in a terminal."""

import csv
from pathlib import Path
from statistics import fmean

import numpy as np

from topicap.files import read_stored_json, write_csv
from topicap.metrics.intervals import bootstrap_interval
from topicap.metrics.scoring import COLUMNS
from topicap.report.view import RowView, View

SPLIT_NAMES = {
    "karpathy": "Karpathy split",
    "karpathy-subset": "part of the Karpathy split",
    "official": "official split",
    "lists": "own split lists",
    "seeded": "seeded split",
}


def write_table(path: Path, view: View) -> None:
    write_csv(path, [table_row(row, view) for row in view["rows"]])


def table_row(row: RowView, view: View) -> dict[str, str]:
    """Figures are means over seeds. The interval is over test images, each scored by its mean over seeds."""
    work = Path(view["work_dir"])
    runs = [read_stored_json(work / folder / "scores.json", 1) for folder in row["scores"]]
    figures: dict[str, float | None] = {}
    for column in COLUMNS:
        values = [run["values"][column] for run in runs]
        figures[column] = None if None in values else fmean(values)
    figures["cider_low"] = figures["cider_high"] = None
    if figures["cider"] is not None:
        per_image = np.mean([run["cider_per_image"] for run in runs], axis=0)
        figures["cider_low"], figures["cider_high"] = bootstrap_interval(per_image)

    notes = list(dict.fromkeys(note for run in runs for note in run["notes"]))
    unreadable = read_stored_json(work / row["captions"][0] / "summary.json", 1)["unreadable_images"]
    if skipped := unreadable + view["missing_images"]:
        notes.insert(0, f"missing or unreadable images skipped: {skipped}")
    if view["dataset"] == "synthetic":
        notes.insert(0, "synthetic scenes, not photographs")
    else:
        notes.insert(0, SPLIT_NAMES[view["split"]])
    return {
        "paper": row["paper"],
        "model": row["model"],
        "training": row["training"],
        "dataset": view["dataset"],
        "features": row["features"],
        "seeds": " ".join(map(str, view["seeds"])),
        **{column: "" if value is None else f"{value:.2f}" for column, value in figures.items()},
        "published_cider": "" if row["published_cider"] is None else str(row["published_cider"]),
        "run": " ".join(str(work / folder) for folder in row["captions"]),
        "notes": "; ".join(notes),
    }


def format_table(path: Path) -> str:
    """Aligned columns. Empty ones are left out, and words that every row shares are said once, below."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    filled = [name for name in rows[0] if name != "run" and any(row[name] for row in rows)]
    shared = [
        n for n in ("dataset", "features", "seeds", "notes") if n in filled and len({r[n] for r in rows}) == 1
    ]
    columns = [[name, *(row[name] for row in rows)] for name in filled if name not in shared]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    lines = ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]
    return "\n".join([*lines, "", *(f"{name}: {rows[0][name]}" for name in shared)])
