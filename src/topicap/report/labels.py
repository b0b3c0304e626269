"""The names that a reader sees for models, metrics, datasets and columns in LaTeX tables and figures."""

import re
from collections.abc import Mapping

MODELS = {
    "updown": "Up-Down",
    "updown-low-rate": "Up-Down (low LR)",
    "updown-clta": "Up-Down + CLTA",
    "updown-clta256": "Up-Down + CLTA-256",
    "updown-clta512": "Up-Down + CLTA-512",
    "updown-clta-sae": "Up-Down + CLTA + SAE",
    "updown-clta512-sae": "Up-Down + CLTA-512 + SAE",
    "updown-clta-sae-first": "Up-Down + CLTA + SAE (first state)",
    "updown-clta-vanilla": "Up-Down + CLTA + vanilla SAE",
    "updown-clta-vanilla-first": "Up-Down + CLTA + vanilla SAE (first state)",
    "aoanet": "AoANet",
    "aoanet-clta": "AoANet + CLTA",
    "aoanet-clta-sae": "AoANet + CLTA + SAE",
    "topic": "Topic",
    "att": "ATT",
    "t-oe-vgg": "T-OE (VGG)",
    "t-oe-resnet": "T-OE (ResNet)",
    "t-oe-att": "T-OE-ATT",
    "transformer": "Transformer",
    "transformer-clta": "Transformer + CLTA",
    "transformer-clta-sae": "Transformer + CLTA + SAE",
    "pretrained": "Pretrained, tuned",
    "pretrained-zero": "Pretrained, zero-shot",
    "nearest": "Nearest neighbour",
    "vanilla": "Vanilla SAE",
    "denoising": "Denoising SAE",
}
TRAININGS = {"xe": "Cross-entropy", "scst": "Self-critical"}
DATASETS = {"coco": "COCO", "flickr8k": "Flickr8k", "flickr30k": "Flickr30k"}
METRICS = {
    "bleu1": "BLEU-1",
    "bleu2": "BLEU-2",
    "bleu3": "BLEU-3",
    "bleu4": "BLEU-4",
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr",
    "spice": "SPICE",
    "siglip_score": "SigLIP score",
}
# In `comparisons.csv`, each metric other than CIDEr has these columns, as in `spice_difference`.
COMPARISON_COLUMNS = ("difference", "low", "high", "verdict")
# A table that has each metric twice, once for each kind of training, has room only for these.
SHORT_METRICS = {"bleu1": "B-1", "bleu4": "B-4", "meteor": "M", "rouge_l": "R", "cider": "C", "spice": "S"}
DIFFERENCE = "difference from "  # followed by a baseline's name, in the `model` column

# Each header is the name of a group of columns, which may be empty, and the column's name within the group.
HEADERS = {
    **{metric: ("", name) for metric, name in METRICS.items()},
    **{f"bleu{length}": ("BLEU", str(length)) for length in (1, 2, 3, 4)},
    **{f"recall{rank}": ("Recall", f"@{rank}") for rank in (1, 5, 10)},
    "cider": ("CIDEr", "test"),
    "cider_interval": ("CIDEr", "95% interval"),
    "cider_sd": ("CIDEr", "SD"),
    "val_cider": ("CIDEr", "val."),
    "val_cider_sd": ("CIDEr", "SD"),
    "with_leak": ("CIDEr", "with leak"),
    "baseline_cider": ("CIDEr", "baseline"),
    "method_cider": ("CIDEr", "method"),
    "interval": ("", "95% interval"),
    "published_difference": ("", "Published"),
    "train_share": ("", "Images"),
    "sae": ("SAE", "kind"),
    "sae_state": ("SAE", "state"),
    "loss": ("", "Cross-entropy"),
    "bleu4_of_a_perfect_copy": ("", "BLEU-4 of a perfect copy"),
    "exact": ("", "Exact copies (%)"),
    "same_first_topic": ("Same caption", "same top topic (%)"),
    "kl": ("Same caption", "KL"),
    "same_first_topic_shuffled": ("Another caption", "same top topic (%)"),
    "kl_shuffled": ("Another caption", "KL"),
}


def model_name(name: str) -> str:
    """Return the readable name of a model or a row, such as "Up-Down + CLTA (XE)" for `updown-clta-xe`.

    The name of a user's own model is returned unchanged.
    """
    if name.startswith(DIFFERENCE):
        return DIFFERENCE.capitalize() + model_name(name.removeprefix(DIFFERENCE))
    model, _, training = name.rpartition("-")
    if model in MODELS and training in TRAININGS:
        return f"{MODELS[model]} ({training.upper()})"
    return MODELS.get(name, name)


def compared_metrics(line: Mapping[str, object]) -> list[str]:
    """Return the metrics other than CIDEr that a line of `comparisons.csv` has columns for."""
    if "verdict" not in line:
        return []
    return [column.removesuffix("_verdict") for column in line if column.endswith("_verdict")]


def split_training(column: str) -> tuple[str, str]:
    """Split a column such as `xe_cider` into its training and its metric. Other columns have no training."""
    training, _, metric = column.partition("_")
    return (training, metric) if training in TRAININGS and metric else ("", column)


def header(column: str) -> tuple[str, str]:
    """Return the group that a column belongs to, or an empty string, and the column's readable name."""
    training, metric = split_training(column)
    if training:
        return TRAININGS[training], SHORT_METRICS.get(metric) or METRICS.get(metric, metric)
    if column in HEADERS:
        return HEADERS[column]
    if re.fullmatch(r"[a-z0-9_]+", column):
        return "", column.replace("_", " ").capitalize()
    return "", model_name(column)


def cell_text(column: str, cell: str) -> str:
    """Return the readable form of a cell that holds a name or a share. Other cells are returned unchanged."""
    if column in ("model", "row", "baseline", "method"):
        return model_name(cell)
    if column == "train_share" and re.fullmatch(r"[01]\.\d+", cell):
        return f"{100 * float(cell):g}%"
    names = {
        "dataset": DATASETS,
        "metric": METRICS,
        "training": {"xe": "XE", "scst": "SCST"},
        "attention": {"clta": "CLTA", "multi-head-clta": "multi-head CLTA"},
    }
    return names.get(column, {}).get(cell, cell)
