"""The scores that the two papers print. None was measured here, and every table marks them as published."""

# The prior-knowledge paper, Table 1: BLEU-4 and cross-entropy of the auto-encoders on COCO.
PRIOR_TABLE1 = {"vanilla": (96.33, 0.12), "denoising": (89.79, 0.23)}

# Table 2, upper block: the systems that the paper quotes, after cross-entropy and then after SCST.
PRIOR_METRICS = ("bleu1", "bleu4", "meteor", "rouge_l", "cider", "spice")
PRIOR_TABLE2 = {
    "LSTM-A": (75.4, 35.2, 26.9, 55.8, 108.8, 20.0, 78.6, 35.5, 27.3, 56.8, 118.3, 20.8),
    "RFNet": (76.4, 35.8, 27.4, 56.8, 112.5, 20.5, 79.1, 36.5, 27.7, 57.3, 121.9, 21.2),
    "Up-Down": (77.2, 36.2, 27.0, 56.4, 113.5, 20.3, 79.8, 36.3, 27.7, 56.9, 120.1, 21.4),
    "GCN-LSTM": (77.3, 36.8, 27.9, 57.0, 116.3, 20.9, 80.5, 38.2, 28.5, 58.3, 127.6, 22.0),
    "AoANet": (77.4, 37.2, 28.4, 57.5, 119.8, 21.3, 80.2, 38.9, 29.2, 58.8, 129.8, 22.4),
}

# Table 2, lower block: the paper's own runs, under the names of the rows that reproduce them.
PRIOR_TABLE2_ROWS = {
    "updown-xe": (75.9, 36.0, 27.3, 56.1, 113.3, 20.1),
    "updown-scst": (79.2, 36.3, 27.7, 57.3, 120.8, 21.2),
    "updown-clta-sae-xe": (76.7, 37.1, 28.1, 57.1, 116.2, 21.0),
    "updown-clta-sae-scst": (80.2, 37.4, 28.4, 58.1, 127.4, 22.0),
    "aoanet-xe": (77.3, 36.9, 28.5, 57.3, 118.4, 21.6),
    "aoanet-scst": (80.5, 39.1, 29.0, 58.9, 128.9, 22.7),
    "aoanet-clta-sae-xe": (78.1, 37.9, 28.4, 57.5, 119.9, 21.7),
    "aoanet-clta-sae-scst": (80.8, 39.3, 29.1, 59.1, 130.1, 22.9),
}
PRIOR_TABLE2_NOTES = {"aoanet": "the paper took these scores from the public pretrained AoANet"}

# Table 3: cross-entropy training on each share of the training images.
PRIOR_ABLATION_METRICS = ("bleu4", "cider")
PRIOR_TABLE3 = {
    "updown-xe": {0.5: (35.4, 112.0), 0.75: (35.8, 112.7), 1.0: (36.0, 113.3)},
    "updown-clta-xe": {0.5: (36.3, 113.7), 0.75: (36.3, 114.5), 1.0: (36.5, 115.0)},
    "updown-clta-sae-xe": {0.5: (36.6, 114.8), 0.75: (36.8, 115.6), 1.0: (37.1, 116.2)},
    "aoanet-xe": {0.5: (36.6, 116.1), 0.75: (36.8, 118.1), 1.0: (36.9, 118.4)},
    "aoanet-clta-xe": {0.5: (36.9, 116.7), 0.75: (37.1, 118.4), 1.0: (37.4, 119.1)},
    "aoanet-clta-sae-xe": {0.5: (37.2, 117.5), 0.75: (37.6, 118.9), 1.0: (37.9, 119.9)},
}

# Tables 4a and 4b: the ablations that Table 3 does not hold.
PRIOR_TABLE4 = {
    "updown-clta256-xe": (36.6, 115.2),
    "updown-clta512-xe": (36.7, 115.3),
    "updown-clta-vanilla-first-xe": (36.9, 115.8),
    "updown-clta-vanilla-xe": (36.8, 115.3),
    "updown-clta-sae-first-xe": (36.8, 116.1),
    "updown-clta512-sae-xe": (37.2, 115.9),
}

# The guided-attention paper, Table 1. None stands for a score that the paper does not give.
GUIDED_METRICS = ("bleu1", "bleu2", "bleu3", "bleu4", "meteor", "rouge_l", "cider")
GUIDED_TABLE1_ROWS = {"t-oe-att-xe": (77.0, 61.2, 47.1, 35.9, 28.4, 57.3, 115.9)}
GUIDED_TABLE1 = {
    "Adaptive ATT": (74.2, 58.0, 43.9, 33.2, 26.6, None, 108.5),
    "LSTM-A": (75.4, None, None, 35.2, 26.9, 55.8, 108.8),
    "RF-Net": (76.4, 60.4, 46.6, 35.8, 27.4, 56.5, 112.5),
    "Up-Down ATT": (77.2, None, None, 36.2, 27.0, 56.4, 113.5),
    "HAN": (77.2, 61.2, 47.7, 36.2, 27.5, 56.6, 114.8),
    "RDN": (77.5, 61.8, 47.9, 36.8, 27.2, 56.8, 115.3),
    "GCN-LSTM": (77.4, None, None, 37.1, 28.1, 57.2, 117.1),
    "AoA-Net": (77.4, None, None, 37.2, 28.4, 57.5, 119.8),
    "T-OE-ATT": GUIDED_TABLE1_ROWS["t-oe-att-xe"],
}

# Table 2: the ablations that Table 1 does not hold.
GUIDED_ABLATION_METRICS = ("bleu4", "meteor", "rouge_l", "cider")
GUIDED_TABLE2 = {
    "topic-xe": (25.5, 22.9, 50.1, 80.2),
    "t-oe-vgg-xe": (34.4, 27.8, 56.5, 112.7),
    "t-oe-resnet-xe": (35.4, 28.2, 57.0, 114.4),
}

# Tables 3 and 4: the topic classifier and caption retrieval, on validation images.
GUIDED_TABLE3 = {
    "flickr30k": {"precision": 60.08, "recall": 42.33, "f1": 43.56},
    "coco": {"precision": 77.54, "recall": 60.48, "f1": 61.52},
}
GUIDED_TABLE4 = {
    "flickr30k": {"recall1": 35.2, "recall5": 61.9, "recall10": 73.4},
    "coco": {"recall1": 49.5, "recall5": 79.6, "recall10": 89.3},
}


def scores_in_papers(row: str, train_share: float = 1.0) -> dict[str, float]:
    """Return every score that the papers print for a row, by metric, or an empty dict if they print none."""
    sources: list[tuple[tuple[str, ...], tuple[float, ...] | None]] = [
        (PRIOR_ABLATION_METRICS, PRIOR_TABLE3.get(row, {}).get(train_share))
    ]
    if train_share == 1:
        sources += [
            (PRIOR_METRICS, PRIOR_TABLE2_ROWS.get(row)),
            (PRIOR_ABLATION_METRICS, PRIOR_TABLE4.get(row)),
            (GUIDED_METRICS, GUIDED_TABLE1_ROWS.get(row)),
            (GUIDED_ABLATION_METRICS, GUIDED_TABLE2.get(row)),
        ]
    scores: dict[str, float] = {}
    for metrics, values in sources:
        if values:
            scores.update(zip(metrics, values, strict=True))
    return scores
