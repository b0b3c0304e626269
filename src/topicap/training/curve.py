"""A training curve: a row of figures for each finished epoch. Reading one needs no torch."""

import math
from collections.abc import Iterable
from pathlib import Path

from topicap.io.files import read_csv

CURVE, TENSORBOARD = "curve.csv", "tensorboard"  # in a run's folder
Curve = list[dict[str, float]]


def read_curve(run: Path) -> Curve:
    """It is empty before the first epoch has ended. Epoch 0, the starting weights, has no losses."""
    rows = read_csv(run / CURVE) if (run / CURVE).exists() else []
    return [{name: float(cell) for name, cell in row.items() if cell} for row in rows]


def best_epoch(curve: Curve, criterion: str = "val_cider") -> dict[str, float]:
    """The row of the epoch whose weights are kept: of equal ones, the last."""
    return max(reversed(curve), key=lambda row: row[criterion])


def was_still_improving(curve: Curve) -> bool:
    """Whether a captioner's last epoch of training beat all the earlier ones on validation."""
    *earlier, last = curve
    return last["epoch"] > 0 and all(last["val_cider"] > epoch["val_cider"] for epoch in earlier)


def stalls(merits: Iterable[float], patience: int | None) -> int:
    """How often `patience` epochs in a row have brought no new best."""
    best, waited, count = -math.inf, 0, 0
    for merit in merits:
        best, waited = (merit, 0) if merit > best else (best, waited + 1)
        if waited == patience:
            waited, count = 0, count + 1
    return count
