"""`results/sweeps.png`: for each sweep, validation CIDEr against each of its keys."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from topicap.io.files import is_number
from topicap.report.inputs import Sweep
from topicap.report.plots import save
from topicap.report.sweeps import trial_rows

MOST_LABELS = 6  # an axis with more distinct numbers than this gets a scale


def draw_sweeps(path: Path, sweeps: Sequence[Sweep]) -> None:
    save(sweep_figure(sweeps), path)


def sweep_figure(sweeps: Sequence[Sweep]) -> Figure:
    columns = max(len(sweep.trials[0]) for sweep in sweeps)
    figure = Figure(figsize=(0.8 + 3.2 * columns, 2.7 * len(sweeps)), layout="constrained")
    for sweep, part in zip(sweeps, figure.subfigures(len(sweeps), squeeze=False)[:, 0], strict=True):
        rows, keys = [row for row in trial_rows(sweep) if row["val_cider"]], list(sweep.trials[0])
        panels = part.subplots(1, len(keys), sharey=True, squeeze=False)[0]
        part.suptitle(f"{sweep.name}: {len(sweep.trials)} trials of {sweep.row}; the star wins", fontsize=10)
        panels[0].set_ylabel("validation CIDEr")
        for axes, key in zip(panels, keys, strict=True):
            for place, row in zip(_places(axes, [row[key] for row in rows]), rows, strict=True):
                style = (
                    {"marker": "*", "markersize": 13, "color": "#b3372e"}
                    if row["winner"]
                    else {"marker": "o", "color": "#33608c"}
                )
                axes.plot(place, float(row["val_cider"]), **style)
            axes.set_xlabel(key)
            axes.grid(alpha=0.3)
    return figure


def _places(axes: Axes, values: Sequence[str]) -> list[float]:
    distinct, numeric = list(dict.fromkeys(values)), all(map(is_number, values))
    if numeric and len(distinct) > MOST_LABELS:
        numbers = list(map(float, values))
        axes.set_xscale("log" if 0 < 10 * min(numbers) < max(numbers) else "linear")
        return numbers
    distinct = sorted(distinct, key=float) if numeric else distinct
    axes.set_xticks(
        range(len(distinct)), [textwrap.fill(v, 22) for v in distinct], fontsize=8, parse_math=False
    )
    axes.set_xlim(-0.5, len(distinct) - 0.5)
    return [distinct.index(value) for value in values]
