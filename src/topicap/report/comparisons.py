"""`results/comparisons.csv`: each method against its baseline."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from topicap.inference.captions_file import read_captions
from topicap.io.files import write_csv
from topicap.io.records import read_record
from topicap.metrics.comparison import compare
from topicap.report.inputs import TableRow
from topicap.report.table import SEEN, cells, join_notes

COLUMNS = (
    *("baseline", "method", "dataset", "seeds", "images", "baseline_cider", "method_cider"),
    *("difference", "low", "high", "verdict", "covers", "published_difference", "notes"),
)


def write_comparisons(path: Path, pairs: Sequence[tuple[TableRow, TableRow]]) -> None:
    write_csv(path, [comparison_row(*pair) for pair in pairs], COLUMNS)


def comparison_row(baseline: TableRow, method: TableRow) -> dict[str, object]:
    """Rows with other features may have skipped other images, so only the shared ones count."""
    both = [_by_image(baseline), _by_image(method)]
    shared = [image for image in both[0] if image in both[1]]
    row: dict[str, object] = dict.fromkeys(COLUMNS, "")
    row |= {"baseline": baseline.name, "method": method.name, "dataset": method.dataset}
    row |= {"seeds": " ".join(map(str, method.seeds)), "images": len(shared)}
    if not shared:
        return row | {"notes": "CIDEr was not computed"}
    scores = [np.array([found[image] for image in shared]).T for found in both]
    found, before, after = compare(*scores), baseline.published_cider, method.published_cider
    figures = {"baseline_cider": scores[0].mean(), "method_cider": scores[1].mean()}
    figures |= {"difference": found.difference, "low": found.low, "high": found.high}
    figures["published_difference"] = after - before if before and after else None
    seen = baseline.is_pretrained or method.is_pretrained
    notes = join_notes([method.note, baseline.features_note, method.features_note, SEEN * seen])
    verdict = "not counted" if seen and (baseline.paper or method.paper) else found.verdict
    return row | cells(figures) | {"verdict": verdict, "covers": found.covers, "notes": notes}


def _by_image(row: TableRow) -> dict[int | str, tuple[float, ...]]:
    runs = [read_record(folder, "scores") for folder in row.scores]
    if runs[0]["values"]["cider"] is None:
        return {}
    by_seed = zip(*(run["cider_per_image"] for run in runs), strict=True)
    return dict(zip(read_captions(row.captions[0]), by_seed, strict=True))
