"""The training curve, which has a record of losses and metrics for each epoch. Reading it needs no torch."""

import math
from collections.abc import Iterable
from pathlib import Path

from topicap.io.files import read_csv

CURVE, TENSORBOARD = "curve.csv", "tensorboard"  # in a run's folder
SAVED = "saved"  # the column that is 1 if the epoch's weights replaced the saved model, and otherwise 0
Curve = list[dict[str, float]]


def read_curve(run: Path) -> Curve:
    """Return the run's curve, which is empty until the first validation.

    A record for epoch 0 describes the initial weights, and so has no losses.
    """
    records = read_csv(run / CURVE) if (run / CURVE).exists() else []
    return [{name: float(cell) for name, cell in record.items() if cell} for record in records]


def best_epoch(curve: Curve, criterion: str = "val_cider") -> dict[str, float]:
    """Return the record of the epoch whose weights are saved, which is the last one marked `saved`.

    A curve from topicap 0.1 has no marks. Its best epoch has the highest `criterion`, or the later in a tie.
    """
    saved = [record for record in curve if record.get(SAVED)]
    return saved[-1] if saved else max(reversed(curve), key=lambda record: record[criterion])


def was_still_improving(curve: Curve) -> bool:
    """Return whether a captioner's last epoch was its best on validation, and not by a tie."""
    *earlier, last = curve
    score = "val_loss" if "val_loss" in last else "val_cider"
    is_tie = any(epoch.get(score) == last[score] for epoch in earlier)
    return last["epoch"] > 0 and best_epoch(curve) is last and not is_tie


def count_plateaus(scores: Iterable[float], patience: int | None) -> int:
    """Return how many times `patience` consecutive epochs have passed without a new highest score."""
    best, waited, count = -math.inf, 0, 0
    for score in scores:
        if score > best:
            best, waited = score, 0
        else:
            waited += 1
        if waited == patience:
            waited, count = 0, count + 1
    return count
