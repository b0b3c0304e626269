"""The table of captioners, which `results/table2.csv` and the papers' ablations share."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from topicap.files import read_stored_json, write_csv
from topicap.metrics.intervals import bootstrap_interval
from topicap.metrics.scoring import COLUMNS
from topicap.topics.stored import top_words

SCORES_FORMAT = 1
Described = Mapping[str, Any]  # from `describe_row`


def read_scores(folder: str, name: str = "scores.json") -> dict[str, Any]:
    return read_stored_json(Path(folder, name), SCORES_FORMAT)


def cells(figures: Mapping[str, float | None]) -> dict[str, str]:
    """A figure that could not be computed is empty, never 0."""
    return {name: "" if value is None else f"{value:.2f}" for name, value in figures.items()}


def join_notes(notes: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(note for note in notes if note))


def write_table(path: Path, rows: Sequence[Described]) -> None:
    write_csv(path, [table_row(row) for row in rows])


def table_row(row: Described) -> dict[str, Any]:
    """Figures are means over seeds. The interval is over test images, each scored by its mean over seeds."""
    runs = [read_scores(folder) for folder in row["scores"]]
    figures: dict[str, float | None] = {}
    for column in COLUMNS:
        values = [run["values"][column] for run in runs]
        figures[column] = None if None in values else fmean(values)
    figures["cider_low"] = figures["cider_high"] = None
    if figures["cider"] is not None:
        per_image = np.mean([run["cider_per_image"] for run in runs], axis=0)
        figures["cider_low"], figures["cider_high"] = bootstrap_interval(per_image)

    skipped = read_scores(row["captions"][0], "summary.json")["unreadable_images"] + row["missing_images"]
    notes = [row["note"], f"missing or unreadable images skipped: {skipped}" if skipped else ""]
    return {
        **{column: row[column] for column in ("paper", "model", "training")},
        **row.get("more", {}),
        **{column: row[column] for column in ("dataset", "features")},
        "seeds": " ".join(map(str, row["seeds"])),
        **cells(figures),
        "published_cider": row["published_cider"] or "",
        "run": " ".join(row["captions"]),
        "notes": join_notes([*notes, *(note for run in runs for note in run["notes"])]),
    }


def write_topics(path: Path, topics: str) -> None:
    write_csv(
        path, [{"topic": n, "words": " ".join(words)} for n, words in enumerate(top_words(Path(topics), 20))]
    )
