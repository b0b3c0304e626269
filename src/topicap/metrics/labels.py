"""Scores of multi-label predictions."""

import numpy as np


def label_scores(predicted: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """Precision, recall, F1 and F2 of each image's labels, averaged over images, times 100.

    Both are boolean [images, labels]. A ratio with nothing to count is 0.
    """
    hits, guesses, labels = (predicted & true).sum(1), predicted.sum(1), true.sum(1)
    ratios = {
        "precision": (hits, guesses),
        "recall": (hits, labels),
        "f1": (2 * hits, guesses + labels),
        "f2": (5 * hits, guesses + 4 * labels),
    }
    return {name: 100 * float(np.mean(top / np.maximum(bottom, 1))) for name, (top, bottom) in ratios.items()}
