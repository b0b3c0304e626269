"""The HTML report's training curves, as coordinates that the template draws in SVG.

The page has a chart or two for every row. Drawing them in the page keeps it small, lets a legend wrap on a
phone, and leaves the text to the browser, which has fonts for every script.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, product
from pathlib import Path
from typing import NamedTuple

from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator

from topicap.report import labels
from topicap.report.inputs import TableRow
from topicap.training.curve import best_epoch, read_curve

# The columns of curve.csv that are drawn. A run has only some of them.
COLUMNS = {
    "val_cider": "validation CIDEr",
    "val_loss": "validation loss",
    "loss": "training loss",
    "reward": "training reward",
}
# tab20 has ten colours, each in a dark and a light shade. The first ten lines get the dark ones.
PALETTE = [to_hex(colormaps["tab20"](index)) for index in (*range(0, 20, 2), *range(1, 20, 2))]
LEFT, RIGHT, TOP, BOTTOM = 48, 340, 10, 170  # the edges of the plot, within the template's 350 × 205 units


class Point(NamedTuple):
    x: float
    y: float
    epoch: int
    value: float
    is_chosen: bool  # whether the model has this epoch's weights


class Line(NamedTuple):
    label: str
    colour: str
    points: Sequence[Point]


@dataclass(frozen=True)
class Chart:
    title: str
    lines: Sequence[Line]
    legend: Mapping[str, str]  # each label's colour
    x_ticks: Sequence[tuple[float, str]]  # each has a position and a label
    y_ticks: Sequence[tuple[float, str]]


def row_charts(row: TableRow) -> list[Chart]:
    """Return a chart for each recorded quantity, with a line for each seed. An untrained row has none."""
    if row.training not in labels.TRAININGS:
        return []
    runs = [(f"seed {seed}", run) for seed, run in zip(row.seeds, row.captioners, strict=True)]
    colours = dict(zip((label for label, _ in runs), cycle(PALETTE)))
    charts = (_chart(name[0].upper() + name[1:], column, runs, colours) for column, name in COLUMNS.items())
    return [chart for chart in charts if chart]


def overview_charts(rows: Sequence[TableRow]) -> list[Chart]:
    """Return charts that each hold all the rows with one kind of training, with a line for each seed."""
    charts = []
    for (training, kind), (column, name) in product(labels.TRAININGS.items(), COLUMNS.items()):
        runs = [(row.name, run) for row in rows if row.training == training for run in row.captioners]
        colours = dict(zip(dict(runs), cycle(PALETTE)))
        chart = _chart(f"{kind}: {name}", column, runs, colours)
        if chart and len(chart.legend) > 1:  # A single row's chart is already in that row's own section.
            charts.append(chart)
    return charts


def chosen_epochs(row: TableRow) -> str:
    """Return which epoch's weights each seed kept, such as "epoch 7 of 10"."""
    chosen = []
    for seed, run in zip(row.seeds, row.captioners, strict=True):
        curve = read_curve(run)
        epochs = f"epoch {best_epoch(curve)['epoch']:.0f} of {curve[-1]['epoch']:.0f}"
        chosen.append(f"{epochs} with seed {seed}" if len(row.seeds) > 1 else epochs)
    return ", ".join(chosen)


def _chart(
    title: str, column: str, runs: Sequence[tuple[str, Path]], colours: Mapping[str, str]
) -> Chart | None:
    """Return a chart of one column of the labelled runs' curves, or None if no run has that column."""
    series = []
    for label, run in runs:
        curve = read_curve(run)
        values = {int(r["epoch"]): r[column] for r in curve if math.isfinite(r.get(column, math.nan))}
        if values:
            series.append((label, values, best_epoch(curve)["epoch"]))
    if not series:
        return None

    x_axis = _Axis([epoch for _, values, _ in series for epoch in values], LEFT + 8, RIGHT - 8, integer=True)
    y_axis = _Axis([value for _, values, _ in series for value in values.values()], BOTTOM - 8, TOP + 8)
    lines = []
    for label, values, chosen in series:
        points = [
            Point(x_axis.position(epoch), y_axis.position(value), epoch, value, epoch == chosen)
            for epoch, value in values.items()
        ]
        lines.append(Line(label, colours[label], points))
    return Chart(title, lines, {line.label: line.colour for line in lines}, x_axis.ticks, y_axis.ticks)


class _Axis:
    """Maps the range of some values to the positions from `start` to `end`."""

    def __init__(self, values: Sequence[float], start: float, end: float, integer: bool = False) -> None:
        self.low, self.high, self.start, self.end = min(values), max(values), start, end
        if self.low == self.high:
            self.low, self.high = self.low - 0.5, self.high + 0.5
        locator = MaxNLocator(6, integer=integer, steps=[1, 2, 5, 10], min_n_ticks=1 if integer else 3)
        ticks = [tick for tick in locator.tick_values(self.low, self.high) if self.low <= tick <= self.high]
        self.ticks = [(self.position(tick), f"{round(tick, 9) + 0:g}") for tick in ticks]

    def position(self, value: float) -> float:
        return round(self.start + (self.end - self.start) * (value - self.low) / (self.high - self.low), 1)
