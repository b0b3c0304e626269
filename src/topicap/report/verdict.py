"""Which row is best on validation, and whether it beats the baselines that need no training."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from topicap.data.stored import Example, read_split
from topicap.inference.captions_file import read_validation_captions
from topicap.metrics.validation import Validation
from topicap.report.inputs import TableRow
from topicap.report.table import val_cider

LEAST_IMAGES = 30  # with fewer, CIDEr's interval is about as wide as the gaps between models
SAMPLES = 3


@dataclass
class Verdict:
    best: TableRow
    summary: str
    warnings: list[str] = field(default_factory=list)
    samples: list[tuple[str, str]] = field(default_factory=list)  # files with the best row's captions


def judge(dataset: Path, rows: Sequence[TableRow]) -> Verdict:
    scores, images = {row.name: val_cider(row.captioners) for row in rows}, read_split(dataset, "val")
    best = max(rows, key=lambda row: scores[row.name])
    baselines = [row for row in rows if row.is_baseline and row is not best]
    beside = " and ".join(f"{scores[row.name]:.1f} for {row.name}" for row in baselines)
    summary = f"The best row on validation is {best.name}, with CIDEr {scores[best.name]:.1f}"
    verdict = Verdict(best, f"{summary}, against {beside}." if beside else f"{summary}.")
    written = read_validation_captions(best.captioners[0])
    verdict.samples = [(image.file, written[image.id]) for image in images if image.id in written][:SAMPLES]
    if best.is_baseline and not all(row.is_baseline for row in rows):
        verdict.warnings.append(
            f"Training gained nothing: no trained model beats {best.name}. More captions, or more "
            "uniform ones, may help."
        )
    elif unbeaten := [row.name for row in baselines if not _clearly_beats(best, row, images)]:
        verdict.warnings.append(
            f"{best.name} is not clearly better than {' or '.join(unbeaten)}: on {len(images):,} "
            "validation images, such a gap may be chance."
        )
    if len(images) < LEAST_IMAGES:
        verdict.warnings.append(
            f"{len(images)} validation images are too few to tell models apart. Read the captions "
            "yourself, and add photographs or raise dataset.val_share."
        )
    return verdict


def _clearly_beats(row: TableRow, baseline: TableRow, images: Sequence[Example]) -> bool:
    from topicap.metrics.comparison import compare  # it imports SciPy, which a dry run does not need

    written = [[read_validation_captions(run) for run in own.captioners] for own in (baseline, row)]
    shared = [image for image in images if all(image.id in found for own in written for found in own)]
    if not shared:  # an earlier release kept no validation captions
        return val_cider(row.captioners) > val_cider(baseline.captioners)
    score = Validation([image.texts for image in shared])
    both = (np.array([score([found[image.id] for image in shared]) for found in own]) for own in written)
    return compare(*both).verdict == "better"
