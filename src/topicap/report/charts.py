"""The report's charts, as SVG in base64."""

import base64
import io
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from topicap.training.curve import Curve

COLOURS = {"better": "#1b7f4b", "worse": "#b3372e"}
CURVES = {"val_cider": "validation CIDEr", "loss": "training loss"}
TRAININGS = {"xe": "Cross-entropy", "scst": "Self-critical"}


def encoded(figure: Figure) -> str:
    drawn = io.BytesIO()
    figure.savefig(drawn, format="svg", metadata={"Date": None})
    return base64.b64encode(drawn.getvalue()).decode()


def differences(rows: Sequence[Mapping[str, Any]]) -> str:
    """From the rows of `comparisons.csv`."""
    figure = Figure(figsize=(6, 0.9 + 0.5 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(rows):
        colour = COLOURS.get(row["verdict"], "#555555")
        axes.plot([float(row["low"]), float(row["high"])], [place] * 2, color=colour, linewidth=2)
        axes.plot(float(row["difference"]), place, "o", color=colour)
    axes.axvline(0, color="black", linewidth=0.8)
    labels = []
    for row in rows:
        suffix = " (not controlled)" if row["controlled"] == "no" else ""
        labels.append(f"{row['method']}\nagainst {row['baseline']}{suffix}")
    axes.set_yticks(range(len(rows)), labels, fontsize=9)
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="difference in test CIDEr, with its 95% interval")
    axes.grid(axis="x", alpha=0.3)
    return encoded(figure)


def curves(runs: Mapping[tuple[str, str], Sequence[Curve]]) -> dict[str, str]:
    """From (training, model) -> each seed's curve, charts by their titles.

    A model has one colour throughout.
    """
    models, charts = list(dict.fromkeys(model for _, model in runs)), {}
    for (training, name), (column, label) in product(TRAININGS.items(), CURVES.items()):
        if not (own := {model: found for (how, model), found in runs.items() if how == training}):
            continue
        figure, lines = Figure(figsize=(4.6, 3 + 0.1 * len(own)), layout="constrained"), {}
        axes = figure.subplots()
        for model, seeds in own.items():
            for points in (
                [(row["epoch"], row[column]) for row in curve if column in row] for curve in seeds
            ):
                colour = colormaps["tab20"](2 * models.index(model) % 20 + models.index(model) // 10 % 2)
                (lines[model],) = axes.plot(*zip(*points, strict=True), ".-", color=colour)
        axes.set(title=f"{name}: {label}", xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
        figure.legend(
            list(lines.values()), list(lines), loc="outside lower center", ncols=2, frameon=False, fontsize=9
        )
        charts[f"{name}: {label}"] = encoded(figure)
    return charts
