"""The descriptions of runs from which tables, figures and the HTML report are made.

`pipeline/results/` builds them. Unless a comment says otherwise, a path is the folder of a run in `work/`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Member:
    """A trained model within an ensemble."""

    name: str
    training: str
    seeds: Sequence[int]
    captioners: Sequence[Path]  # one for each seed


@dataclass(frozen=True)
class TableRow:
    """A row of the results table: what was trained, on which data, and the runs that hold its scores."""

    name: str
    paper: str
    model: str
    training: str
    dataset: str
    note: str  # says which split of the dataset was used
    missing_images: int
    features: str
    features_note: str  # says which of the test images the backbone may have been trained on
    seeds: Sequence[int]
    published: Mapping[str, float]  # the paper's scores by metric, if the row has its data and settings
    beam: int
    is_pretrained: bool  # whether a pretrained model, which may have seen the test images, writes the words
    captioners: Sequence[Path]  # one for each seed, as are `captions` and `scores`
    captions: Sequence[Path]
    scores: Sequence[Path]
    more_columns: Mapping[str, object]  # the settings that an ablation varies
    start_from: str = ""
    is_baseline: bool = False  # whether the row needs no training: `nearest`, or an untuned pretrained model
    is_nearest: bool = False  # whether the row only copies training captions; such a row is never the best
    published_note: str = ""  # says why the paper's scores are left out
    training_data_notes: Sequence[str] = ()  # say what was trained on a subset, or on unknown images
    members: Sequence[Member] = ()

    @property
    def published_cider(self) -> float | None:
        return self.published.get("cider")


@dataclass(frozen=True)
class Pair:
    """Two rows to compare: a baseline, and the method that is claimed to improve on it."""

    baseline: TableRow
    method: TableRow
    confounds: Sequence[str] = ()  # the settings of training and decoding that also differ between the rows
    control: str = ""  # the baseline of another pair that tests the same method without confounds


@dataclass(frozen=True)
class Gallery:
    """Where the test images are, and which of them to show."""

    dataset: Path
    source: Path  # the dataset's root
    count: int
    chosen: Sequence[str] = ()  # file names or ids from the config. If there are any, `count` is ignored


@dataclass(frozen=True)
class Provenance:
    """One of the runs that a row was made from, as the HTML report lists it."""

    stage: str
    folder: Path
    record: Path  # a JSON file with the `seconds` of the run's last job and the `versions` of its libraries


@dataclass(frozen=True)
class RowDetails:
    """What the HTML report shows of a row besides its scores."""

    title: str  # its readable name, which no other row has
    summary: str  # says in a sentence or two what the model is
    baseline: str  # the row that it should improve on, or an empty string
    settings: Mapping[str, Any]  # by dotted config key
    runs: Sequence[Provenance]
    attention: Path | None  # the run with the attention maps of the first seed, if the row may have any


@dataclass(frozen=True)
class Claim:
    """A pair of rows, and what their comparison tests."""

    pair: Pair
    paper: str  # `prior`, `guided`, a user's own value of `paper`, or an empty string
    change: str  # such as "Adding CLTA to Up-Down", or an empty string if the rows differ in more than that
    tests_paper: bool  # whether the method adds a part that the paper proposes


@dataclass(frozen=True)
class Sweep:
    """A hyperparameter sweep and its trials."""

    name: str
    row: str
    title: str  # the readable name of `row`
    folder: Path
    trials: Sequence[Mapping[str, Any]]  # the settings of each trial
    seeds: Sequence[int]
    runs: Sequence[str]  # folder names: the first trial's run for each seed, then the second trial's, ...
    training: str
    share_notes: Sequence[Sequence[str]]  # for each trial, the notes on training with a subset of the images


@dataclass(frozen=True)
class Encoder:
    """A trained topic classifier or order embedding, and what it was trained on."""

    dataset: str
    note: str  # says which split of the dataset was used
    features: str
    run: Path


@dataclass(frozen=True)
class Diagnostic:
    """A run of the stage `diagnostics`, and the row whose model it examined."""

    row: str
    seed: int
    training: str
    share_notes: Sequence[str]  # the notes on training with a subset of the images
    model: Path  # the run of the captioner or the auto-encoder
    run: Path
