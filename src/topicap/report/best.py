"""Choosing the best row on the validation split, for `results/models/best` and for the verdict."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from topicap.data.stored import read_split
from topicap.inference.captions_file import read_validation_captions
from topicap.report.table import val_cider


class Contender(NamedTuple):
    """A row that could be the best."""

    captioners: Sequence[Path]  # one run for each seed
    is_tuned: bool  # whether it is a pretrained model that was tuned on the dataset


def choose_best(dataset: Path, contenders: Sequence[Contender]) -> int:
    """Return the index of the row with the highest validation CIDEr. The first row wins a tie.

    A row has to beat the best tuned pretrained model clearly, though. On a few dozen images a much weaker
    model often has the higher CIDEr by chance, and on long descriptions every model's CIDEr is close to zero.
    """
    ranking = sorted(range(len(contenders)), key=lambda n: -val_cider(contenders[n].captioners))
    tuned = next((n for n in ranking if contenders[n].is_tuned), None)
    if tuned is None:
        return ranking[0]
    for challenger in ranking[: ranking.index(tuned)]:
        if _is_clearly_better(dataset, contenders[challenger].captioners, contenders[tuned].captioners):
            return challenger
    return tuned


def _is_clearly_better(dataset: Path, runs: Sequence[Path], other_runs: Sequence[Path]) -> bool:
    """Return whether the 95% interval of the gain in CIDEr, paired over validation images, is above zero."""
    # These import SciPy, which a dry run does not need.
    from topicap.metrics.comparison import BETTER, compare
    from topicap.metrics.validation import Validation

    written = [read_validation_captions(run) for run in (*runs, *other_runs)]
    images = [image for image in read_split(dataset, "val") if all(image.id in own for own in written)]
    if not images:  # runs of topicap 0.1 may have no validation captions, so only their means are known
        return True
    cider = Validation([image.texts for image in images], images[0].language)
    scores = np.array([cider([own[image.id] for image in images]) for own in written])
    result = compare(scores[len(runs) :], scores[: len(runs)], baseline_trained=False, method_trained=False)
    return result.verdict == BETTER
