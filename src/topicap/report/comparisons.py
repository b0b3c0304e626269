"""`results/comparisons.csv`: each method against its baseline, on the test images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from topicap.inference.captions_file import read_captions
from topicap.io.files import write_csv
from topicap.io.records import read_record
from topicap.metrics.comparison import NEEDS_SEEDS, Comparison, compare
from topicap.report.inputs import Pair, TableRow
from topicap.report.notes import SEEN, join_notes, named_caveats
from topicap.report.table import cells, published_cider

COLUMNS = (
    *("baseline", "method", "controlled", "dataset", "seeds", "images", "baseline_cider", "method_cider"),
    *("difference", "low", "high", "verdict", "covers", "published_difference", "notes"),
)
MORE_SEEDS = "one seed cannot rank trained rows, so set seeds: [1, 2, 3] for a verdict"


@dataclass(frozen=True)
class RowComparison:
    baseline: TableRow
    method: TableRow
    images: int
    baseline_cider: float
    method_cider: float
    result: Comparison


def compare_rows(baseline: TableRow, method: TableRow) -> RowComparison | None:
    """Compare two rows on the test images that both captioned, or return None if there are none.

    Rows with different features may have skipped different images.
    """
    by_image = [_cider_by_image(baseline), _cider_by_image(method)]
    shared = [image for image in by_image[0] if image in by_image[1]]
    if not shared:
        return None
    before, after = (np.array([scores[image] for image in shared]).T for scores in by_image)
    result = compare(
        before, after, baseline_trained=not baseline.is_baseline, method_trained=not method.is_baseline
    )
    return RowComparison(baseline, method, len(shared), float(before.mean()), float(after.mean()), result)


def _cider_by_image(row: TableRow) -> dict[int | str, tuple[float, ...]]:
    """Return each image's CIDEr with each seed.

    An ensemble whose members all name their own seeds is the same run with every seed, and counts once.
    """
    by_seed = [read_record(run, "scores")["cider_per_image"] for run in dict.fromkeys(row.scores)]
    return dict(zip(read_captions(row.captions[0]), zip(*by_seed, strict=True), strict=True))


def write_comparisons(path: Path, pairs: Sequence[Pair]) -> None:
    write_csv(path, [comparison_cells(pair) for pair in pairs], COLUMNS)


def comparison_cells(pair: Pair) -> dict[str, str]:
    """Return the pair's line of `comparisons.csv`."""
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

    verdict = found.result.verdict
    if baseline.is_pretrained or method.is_pretrained:
        notes.append(SEEN)
        if baseline.paper or method.paper:
            verdict = "not counted"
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
    """Return what, apart from the method, could explain the pair's difference."""
    notes = named_caveats([pair.baseline, pair.method])
    if pair.confounds:
        note = f"not controlled: the rows also differ in {', '.join(pair.confounds)}"
        if pair.control:
            note += f", and the controlled comparison is against {pair.control}"
        notes.append(note)
    return notes


def _published_difference(baseline: TableRow, method: TableRow) -> float | None:
    before, after = published_cider(baseline), published_cider(method)
    if before is None or after is None or baseline.paper != method.paper:
        return None
    return after - before
