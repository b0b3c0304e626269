"""`results/comparisons.csv`: the difference between each method and its baseline on the test images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from topicap.inference.captions_file import read_captions
from topicap.io.files import read_record, write_csv
from topicap.metrics.comparison import NEEDS_SEEDS, Comparison, compare
from topicap.report.inputs import Pair, TableRow
from topicap.report.labels import COMPARISON_COLUMNS
from topicap.report.notes import SEEN, join_notes, named_caveats
from topicap.report.table import cells, published_cider

COLUMNS = (
    *("baseline", "method", "controlled", "dataset", "seeds", "images", "baseline_cider", "method_cider"),
    *("difference", "low", "high", "verdict", "covers", "published_difference", "notes"),
)
NOT_COUNTED = "not counted"
MORE_SEEDS = "one seed cannot rank trained rows, so set seeds: [1, 2, 3] for a verdict"


@dataclass(frozen=True)
class RowComparison:
    """The comparison of two rows by CIDEr."""

    baseline: TableRow
    method: TableRow
    images: int
    baseline_cider: float
    method_cider: float
    result: Comparison


def compare_rows(baseline: TableRow, method: TableRow) -> RowComparison | None:
    """Return the comparison of two rows by CIDEr, or None if they have no test image in common."""
    paired = _paired_scores(baseline, method, "cider")
    if paired is None:
        return None
    before, after = paired
    result = _compare(baseline, method, paired)
    return RowComparison(baseline, method, before.shape[1], float(before.mean()), float(after.mean()), result)


def _compare(
    baseline: TableRow, method: TableRow, paired: tuple[np.ndarray, np.ndarray], higher_is_better: bool = True
) -> Comparison:
    return compare(
        *paired,
        baseline_trained=not baseline.is_baseline,
        method_trained=not method.is_baseline,
        higher_is_better=higher_is_better,
    )


def _paired_scores(baseline: TableRow, method: TableRow, metric: str) -> tuple[np.ndarray, np.ndarray] | None:
    """Return both rows' scores [seeds, images] on the images that both captioned, or None if there are none.

    Rows with different features may have skipped different images.
    """
    by_image = [_scores_by_image(baseline, metric), _scores_by_image(method, metric)]
    shared = [image for image in by_image[0] if image in by_image[1]]
    if not shared:
        return None
    before, after = (np.array([scores[image] for image in shared]).T for scores in by_image)
    return before, after


def _scores_by_image(row: TableRow, metric: str) -> dict[int | str, tuple[float, ...]]:
    """Return each image's score with each seed, keyed by image id.

    An ensemble whose members all name their own seeds is the same run with every seed, and counts once.
    """
    records = [read_record(run, "scores") for run in dict.fromkeys(row.scores)]
    by_seed = [
        record["cider_per_image"] if metric == "cider" else record["per_image"][metric] for record in records
    ]
    return dict(zip(read_captions(row.captions[0]), zip(*by_seed, strict=True), strict=True))


def write_comparisons(path: Path, pairs: Sequence[Pair]) -> None:
    """Write a line for each pair. The columns of the metrics other than CIDEr come before `notes`."""
    lines = [comparison_cells(pair) | other_metric_cells(pair) for pair in pairs]
    added = dict.fromkeys(column for line in lines for column in line if column not in COLUMNS)
    write_csv(path, lines, [*COLUMNS[:-1], *added, COLUMNS[-1]])


def other_metric_cells(pair: Pair) -> dict[str, str]:
    """Return the pair's cells for every metric, other than CIDEr, that has a value for each image."""
    record = read_record(pair.method.scores[0], "scores")
    line: dict[str, str] = {}
    for metric in record["per_image"]:
        paired = None if metric == "cider" else _paired_scores(pair.baseline, pair.method, metric)
        if paired is None:
            continue
        result = _compare(pair.baseline, pair.method, paired, metric not in record["lower_is_better"])
        figures = cells({"difference": result.difference, "low": result.low, "high": result.high})
        figures["verdict"] = _verdict(pair, result)
        line |= {f"{metric}_{column}": figures[column] for column in COMPARISON_COLUMNS}
    return line


def _verdict(pair: Pair, result: Comparison) -> str:
    """Return the verdict, unless a paper's row meets a pretrained model, which may know the test images."""
    rows = (pair.baseline, pair.method)
    if any(row.is_pretrained for row in rows) and any(row.paper for row in rows):
        return NOT_COUNTED
    return result.verdict


def comparison_cells(pair: Pair) -> dict[str, str]:
    """Return the pair's cells of `comparisons.csv` that describe the rows and compare their CIDEr."""
    baseline, method = pair.baseline, pair.method
    line = dict.fromkeys(COLUMNS, "")
    line |= {"baseline": baseline.name, "method": method.name, "dataset": method.dataset}
    line["seeds"] = " ".join(map(str, method.seeds))
    if not (baseline.is_baseline or method.is_baseline):
        line["controlled"] = "no" if pair.confounds else "yes"

    has_cider = read_record(method.scores[0], "scores")["values"]["cider"] is not None
    found = compare_rows(baseline, method) if has_cider else None
    notes = [method.note, baseline.features_note, method.features_note, *pair_notes(pair)]
    if found is None:
        return line | {"images": "0", "notes": join_notes(["CIDEr was not computed", *notes])}

    verdict = _verdict(pair, found.result)
    if baseline.is_pretrained or method.is_pretrained:
        notes.append(SEEN)
    if verdict == NEEDS_SEEDS:
        notes.append(MORE_SEEDS)
    figures = {
        "baseline_cider": found.baseline_cider,
        "method_cider": found.method_cider,
        "difference": found.result.difference,
        "low": found.result.low,
        "high": found.result.high,
        "published_difference": _published_difference(baseline, method),
    }
    line |= {"images": str(found.images), "verdict": verdict, "covers": found.result.covers}
    return line | cells(figures) | {"notes": join_notes(notes)}


def pair_notes(pair: Pair) -> list[str]:
    """Return notes on anything other than the method that could explain the pair's difference."""
    notes = named_caveats([pair.baseline, pair.method])
    if pair.confounds:
        note = f"not controlled: the rows also differ in {', '.join(pair.confounds)}"
        if pair.control:
            note += f", and the controlled comparison is against {pair.control}"
        notes.append(note)
    return notes


def _published_difference(baseline: TableRow, method: TableRow) -> float | None:
    """Return the published difference in CIDEr, or None unless one paper gives figures for both rows."""
    before, after = published_cider(baseline), published_cider(method)
    if before is None or after is None or baseline.paper != method.paper:
        return None
    return after - before
