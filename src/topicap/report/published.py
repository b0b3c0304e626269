"""Figures that the two papers print. None was measured here, and every table marks them as published."""

# Prior knowledge, Table 1: BLEU-4 and cross-entropy of the auto-encoders on COCO.
PRIOR_TABLE1 = {"vanilla": (96.33, 0.12), "denoising": (89.79, 0.23)}

# Prior knowledge, Table 2, the systems that it quotes: after cross-entropy, then after SCST.
PRIOR_METRICS = ("bleu1", "bleu4", "meteor", "rouge_l", "cider", "spice")
PRIOR_TABLE2 = {
    "LSTM-A": (75.4, 35.2, 26.9, 55.8, 108.8, 20.0, 78.6, 35.5, 27.3, 56.8, 118.3, 20.8),
    "RFNet": (76.4, 35.8, 27.4, 56.8, 112.5, 20.5, 79.1, 36.5, 27.7, 57.3, 121.9, 21.2),
    "Up-Down": (77.2, 36.2, 27.0, 56.4, 113.5, 20.3, 79.8, 36.3, 27.7, 56.9, 120.1, 21.4),
    "GCN-LSTM": (77.3, 36.8, 27.9, 57.0, 116.3, 20.9, 80.5, 38.2, 28.5, 58.3, 127.6, 22.0),
    "AoANet": (77.4, 37.2, 28.4, 57.5, 119.8, 21.3, 80.2, 38.9, 29.2, 58.8, 129.8, 22.4),
}

# Prior knowledge, Table 3: CIDEr by the share of training images.
PRIOR_TABLE3 = {
    "updown": {0.5: 112.0, 0.75: 112.7, 1.0: 113.3},
    "updown-clta": {0.5: 113.7, 0.75: 114.5, 1.0: 115.0},
    "updown-clta-sae": {0.5: 114.8, 0.75: 115.6, 1.0: 116.2},
    "aoanet": {0.5: 116.1, 0.75: 118.1, 1.0: 118.4},
    "aoanet-clta": {0.5: 116.7, 0.75: 118.4, 1.0: 119.1},
    "aoanet-clta-sae": {0.5: 117.5, 0.75: 118.9, 1.0: 119.9},
}

# Guided attention, Table 1.
GUIDED_METRICS = ("bleu1", "bleu2", "bleu3", "bleu4", "meteor", "rouge_l", "cider")
GUIDED_TABLE1 = {
    "Adaptive ATT": (74.2, 58.0, 43.9, 33.2, 26.6, None, 108.5),
    "LSTM-A": (75.4, None, None, 35.2, 26.9, 55.8, 108.8),
    "RF-Net": (76.4, 60.4, 46.6, 35.8, 27.4, 56.5, 112.5),
    "Up-Down ATT": (77.2, None, None, 36.2, 27.0, 56.4, 113.5),
    "HAN": (77.2, 61.2, 47.7, 36.2, 27.5, 56.6, 114.8),
    "RDN": (77.5, 61.8, 47.9, 36.8, 27.2, 56.8, 115.3),
    "GCN-LSTM": (77.4, None, None, 37.1, 28.1, 57.2, 117.1),
    "AoA-Net": (77.4, None, None, 37.2, 28.4, 57.5, 119.8),
    "T-OE-ATT": (77.0, 61.2, 47.1, 35.9, 28.4, 57.3, 115.9),
}

# Guided attention, Tables 3 and 4.
GUIDED_TABLE3 = {
    "flickr30k": {"precision": 60.08, "recall": 42.33, "f1": 43.56},
    "coco": {"precision": 77.54, "recall": 60.48, "f1": 61.52},
}
GUIDED_TABLE4 = {
    "flickr30k": {"recall1": 35.2, "recall5": 61.9, "recall10": 73.4},
    "coco": {"recall1": 49.5, "recall5": 79.6, "recall10": 89.3},
}
