"""`results/sweeps.csv`: every trial of every sweep, with its validation score. No test score is shown."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from topicap.io.files import read_record, write_csv
from topicap.io.shared_paths import shorten_paths, shorten_paths_in_message
from topicap.report.inputs import Sweep
from topicap.report.notes import join_notes, kept_weights_note
from topicap.report.table import cells

COLUMNS = (
    "sweep",
    "row",
    "trial",
    "winner",
    "val_cider",
    "val_cider_sd",
    "seeds",
    "best_epoch",
    "epochs",
    "run",
    "notes",
)


def write_sweeps(path: Path, sweeps: Sequence[Sweep]) -> None:
    """Write a line for each trial, with a column for each setting that any of the sweeps varies."""
    keys = dict.fromkeys(key for sweep in sweeps for key in sweep.trials[0])
    write_csv(path, [line for sweep in sweeps for line in trial_lines(sweep)], [*COLUMNS, *keys])


def trial_lines(sweep: Sweep) -> Iterator[dict[str, Any]]:
    """Yield each trial's line of `sweeps.csv`, by column."""
    record, seeds = read_record(sweep.folder, "trials"), len(sweep.seeds)
    for number, (trial, outcome) in enumerate(zip(sweep.trials, record["trials"], strict=True)):
        scores = outcome["val_cider"]
        yield {
            "sweep": sweep.name,
            "row": sweep.row,
            "trial": number + 1,
            "winner": "yes" if number == record["winner"] else "",
            **cells(
                {
                    "val_cider": fmean(scores) if scores else None,
                    "val_cider_sd": stdev(scores) if len(scores) > 1 else None,
                }
            ),
            "seeds": " ".join(map(str, sweep.seeds)),
            **{column: " ".join(map(str, outcome[column])) for column in ("best_epoch", "epochs")},
            "run": " ".join(sweep.runs[number * seeds : (number + 1) * seeds]),
            "notes": _trial_notes(sweep, number, outcome),
            **{key: as_typed(shorten_paths(value)) for key, value in trial.items()},
        }


def _trial_notes(sweep: Sweep, number: int, outcome: Mapping[str, Any]) -> str:
    notes = list(sweep.share_notes[number])
    if outcome["diverged"]:
        notes.append(shorten_paths_in_message(outcome["diverged"]))
    else:
        epochs = zip(sweep.seeds, outcome["best_epoch"], outcome["epochs"], strict=True)
        kept = [seed for seed, best, last in epochs if best == 0 and last > 0]
        if kept:
            notes.append(kept_weights_note(sweep.training, kept))
    return join_notes(notes)


def as_typed(value: Any) -> str:
    """Return a setting's value as one would type it in a YAML config."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False).replace('"', "")
