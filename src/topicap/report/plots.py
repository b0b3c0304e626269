"""Figures drawn from training curves and embeddings."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from topicap.io.files import atomic
from topicap.io.parquet import open_parquet
from topicap.io.records import FORMAT
from topicap.training.curve import read_curve

# matplotlib's own font has no Chinese, Japanese, Korean or Thai. These come with Linux, macOS and Windows.
FALLBACK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Micro Hei", "Noto Sans Thai", "Arial Unicode MS"),
    *("Microsoft YaHei", "Malgun Gothic", "Leelawadee UI"),
)


def save(figure: Figure, path: Path) -> None:
    installed = set(fontManager.get_font_names())
    for text in figure.findobj(Text):
        text.set_fontfamily([*text.get_fontfamily(), *(name for name in FALLBACK_FONTS if name in installed)])
    with atomic(path) as scratch:
        figure.savefig(scratch, format="png", dpi=130)


def _curve(run: Path, column: str) -> list[tuple[float, float]]:
    return [(row["epoch"], row[column]) for row in read_curve(run) if column in row]


def _draw_lines(path: Path, lines: Mapping[str, list[tuple[float, float]]], title: str, label: str) -> None:
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, points in lines.items():
        axes.plot(*zip(*points, strict=True), marker="o", markersize=3, label=name)
    axes.set(title=title, xlabel="epoch", ylabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    axes.legend()
    save(figure, path)


def draw_auto_encoder_loss(path: Path, dataset: str, runs: Mapping[str, Path]) -> None:
    lines = {kind: _curve(run, "val_loss") for kind, run in runs.items()}
    _draw_lines(path, lines, f"Sentence auto-encoders ({dataset})", "validation cross-entropy per word")


def draw_mu(path: Path, dataset: str, runs: Mapping[str, tuple[float, Path]]) -> None:
    lines = {model: [(0.0, start), *_curve(run, "mu")] for model, (start, run) in runs.items()}
    _draw_lines(path, lines, f"Spatial against temporal attention ({dataset})", "μ, the spatial share")


def draw_violations(path: Path, dataset: str, run: Path) -> None:
    with open_parquet(run / "violations.parquet", FORMAT) as file:
        table = file.read()
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    figure.suptitle(f"Order violations on validation images ({dataset})")
    for axes, order in zip(
        figure.subplots(1, 3), ("image_caption", "image_topic", "caption_topic"), strict=True
    ):
        values = {pairing: table[f"{order}_{pairing}"].to_numpy() for pairing in ("true", "random")}
        bins = np.histogram_bin_edges(np.concatenate(list(values.values())), 40)
        for pairing, found in values.items():
            axes.hist(found, bins, alpha=0.6, label=f"{pairing} pairs")
        axes.set(title=order.replace("_", " ≥ "), xlabel="violation (equation 5)", ylabel="pairs")
        axes.legend()
    save(figure, path)
