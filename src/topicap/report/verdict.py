"""Choosing the best row on the validation split, and comparing it with the baselines on the test split.

A model's score is too high on the images that were used to choose it, so the two steps use different splits.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from topicap.data.stored import read_split
from topicap.inference.captions_file import read_validation_captions
from topicap.report.best import Contender, choose_best
from topicap.report.inputs import TableRow
from topicap.report.table import val_cider

if TYPE_CHECKING:
    from topicap.report.comparisons import RowComparison

MIN_IMAGES = 30  # with fewer, CIDEr's interval is about as wide as the gaps between models
SAMPLES = 3


@dataclass
class Verdict:
    """What the workflow's closing message and the top of the HTML report say about the results."""

    best: TableRow | None  # None if every row only copies training captions
    summary: str
    outscored_by: list[str] = field(default_factory=list)  # the `nearest` rows that beat `best` on validation
    judgements: list[str] = field(default_factory=list)  # a sentence for each comparison on test
    warnings: list[str] = field(default_factory=list)
    needs_seeds: bool = False  # whether there are trained rows that one seed cannot rank
    samples: list[tuple[str, str]] = field(default_factory=list)  # file names, with the best row's captions


def judge(dataset: Path, rows: Sequence[TableRow]) -> Verdict:
    """Choose the best row on validation, and compare it on test with the rows that need no training."""
    from topicap.report.comparisons import compare_rows  # it imports SciPy, which a dry run does not need

    scores = {row.name: val_cider(row.captioners) for row in rows}
    candidates = sorted((row for row in rows if not row.is_nearest), key=lambda row: -scores[row.name])
    if not candidates:
        return Verdict(
            None,
            "There is no best model, because every row is a baseline that copies training captions. "
            "Add a row such as aoanet-xe to `rows`.",
        )
    contenders = [Contender(row.captioners, row.is_pretrained and not row.is_baseline) for row in candidates]
    best = candidates[choose_best(dataset, contenders)]
    outscored_by = [row.name for row in rows if row.is_nearest and scores[row.name] > scores[best.name]]
    opening = f"Apart from the baseline {' and '.join(outscored_by)}, the" if outscored_by else "The"
    summary = f"{opening} best row on validation is {best.name}, with CIDEr {scores[best.name]:.1f}."
    if best is not candidates[0]:
        summary += (
            f" {candidates[0].name} has {scores[candidates[0].name]:.1f}, but that lead may be chance, "
            "so the tuned model is preferred."
        )
    verdict = Verdict(best, summary, outscored_by)

    trained = [row for row in candidates if not row.is_baseline]
    verdict.needs_seeds = len(trained) > 1 and len(best.seeds) == 1
    pairs = [(row, best) for row in rows if row.is_baseline and row is not best]
    if best.is_baseline and trained:  # Show whether training gained anything over the untrained row.
        pairs.append((best, trained[0]))
    for baseline, method in pairs:
        if found := compare_rows(baseline, method):
            verdict.judgements.append(_describe(found))
            if warning := _warning(found):
                verdict.warnings.append(warning)

    images = read_split(dataset, "val")
    if len(images) < MIN_IMAGES:
        verdict.warnings.append(
            f"{len(images)} validation images are too few to tell models apart. Read the captions "
            "yourself, and add photographs or raise dataset.val_share."
        )
    written = read_validation_captions(best.captioners[0])
    verdict.samples = [(image.file, written[image.id]) for image in images if image.id in written][:SAMPLES]
    return verdict


def _describe(found: "RowComparison") -> str:
    """Return a sentence with both rows' CIDEr, the verdict and the difference."""
    result = found.result
    gap = f"{result.difference:+.1f}"
    if result.low is not None:
        gap += f", 95% interval {result.low:+.1f} to {result.high:+.1f}"
    return (
        f"On {found.images:,} test images, {found.method.name} has CIDEr {found.method_cider:.1f} against "
        f"{found.baseline_cider:.1f} for {found.baseline.name}: {result.verdict} ({gap})."
    )


def _warning(found: "RowComparison") -> str:
    """Return what to do about a model that does not beat a baseline, or an empty string if it does."""
    from topicap.metrics.comparison import UNCLEAR, WORSE

    method, baseline = found.method.name, found.baseline.name
    if found.result.verdict == WORSE:
        return f"{method} loses to {baseline}, which needs no training. More captions or epochs may help."
    if found.result.verdict == UNCLEAR:
        return (
            f"{method} does not clearly beat {baseline}: the gap may be chance. To find out, add "
            "photographs or raise dataset.test_share."
        )
    return ""
