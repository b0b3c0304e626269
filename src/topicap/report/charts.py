"""The report's charts, as SVG in base64."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

COLOURS = {"better": "#1b7f4b", "worse": "#b3372e"}
TRAININGS = {"xe": "Cross-entropy", "scst": "Self-critical"}


def _encoded(figure: Figure) -> str:
    drawn = io.BytesIO()
    figure.savefig(drawn, format="svg", metadata={"Date": None})
    return base64.b64encode(drawn.getvalue()).decode()


def differences(rows: Sequence[Mapping[str, Any]]) -> str:
    """From the rows of `comparisons.csv`."""
    figure = Figure(figsize=(8, 0.9 + 0.5 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(rows):
        colour = COLOURS.get(row["verdict"], "#555555")
        axes.plot([float(row["low"]), float(row["high"])], [place] * 2, color=colour, linewidth=2)
        axes.plot(float(row["difference"]), place, "o", color=colour)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(
        range(len(rows)), [f"{row['method']}\nagainst {row['baseline']}" for row in rows], fontsize=9
    )
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="difference in test CIDEr, with its 95% interval")
    axes.grid(axis="x", alpha=0.3)
    return _encoded(figure)


def curves(runs: Mapping[str, Sequence[Sequence[Mapping[str, str]]]]) -> str:
    """From row -> seed -> the rows of its `curve.csv`. A model has one colour throughout."""
    split = {name: name.rpartition("-")[::2] for name in runs}
    models = list(dict.fromkeys(model for model, _ in split.values()))
    trainings = [training for training in TRAININGS if any(how == training for _, how in split.values())]
    figure = Figure(figsize=(10, 3.1 * len(trainings)), layout="constrained")
    lines = {}
    for training, pair in zip(trainings, figure.subplots(len(trainings), 2, squeeze=False), strict=True):
        for axes, column, label in zip(
            pair, ("val_cider", "loss"), ("validation CIDEr, greedy", "training loss"), strict=True
        ):
            for name, (model, how) in split.items():
                for curve in runs[name] if how == training else ():
                    points = [(int(row["epoch"]), float(row[column])) for row in curve if row[column]]
                    colour = colormaps["tab10"](models.index(model) % 10)
                    (lines[model],) = axes.plot(*zip(*points, strict=True), ".-", color=colour)
            axes.set(title=f"{TRAININGS[training]}: {label}", xlabel="epoch")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.grid(alpha=0.3)
    figure.legend(list(lines.values()), list(lines), loc="outside right upper", frameon=False)
    return _encoded(figure)
