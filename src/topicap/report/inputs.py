"""What the tables, figures and page are handed. Most of the paths are folders of runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from topicap.data.stored import Example
from topicap.features.store import Features, FeatureStore
from topicap.runtime.user_code import PROJECT

if TYPE_CHECKING:
    from topicap.inference.captioner import Captioner


@dataclass(frozen=True)
class Member:
    """A trained model within an ensemble."""

    name: str
    training: str
    seeds: Sequence[int]
    captioners: Sequence[Path]  # one for each seed


@dataclass(frozen=True)
class TableRow:
    name: str
    paper: str
    model: str
    training: str
    dataset: str
    note: str
    missing_images: int
    features: str
    features_note: str
    seeds: Sequence[int]
    published_cider: float | None  # the paper's, if the row has its dataset and settings
    beam: int
    is_pretrained: bool  # its words come from a model that may have seen the test images
    captioners: Sequence[Path]  # one for each seed
    captions: Sequence[Path]
    scores: Sequence[Path]
    more_columns: Mapping[str, object]
    start_from: str = ""
    is_baseline: bool = False  # it needs no training: the nearest caption, or a pretrained model as published
    is_nearest: bool = False  # it only copies training captions, so it is never the best row
    published_note: str = ""  # why the paper's figure is left out
    training_data_notes: Sequence[str] = ()  # what saw only a share of the images, or unknown ones
    members: Sequence[Member] = ()


@dataclass(frozen=True)
class Pair:
    baseline: TableRow
    method: TableRow
    confounds: Sequence[str] = ()  # the settings of training and decoding that change with the method
    control: str = ""  # the baseline of another pair that tests the same method without confounds


@dataclass(frozen=True)
class Gallery:
    dataset: Path
    source: Path  # the dataset's root
    count: int


@dataclass(frozen=True)
class TrainedModel:
    captioner: Path
    features: Path
    beam: int
    more_features: Sequence[Path] = ()

    def features_of(self, images: Sequence[Example]) -> list[Features]:
        stores = [FeatureStore(folder) for folder in (self.features, *self.more_features)]
        found = ([store[store.key_of(image)] for store in stores] for image in images)
        return [replace(first, others=tuple(others)) for first, *others in found]

    def load(self) -> "Captioner":
        from topicap.inference.captioner import Captioner  # here, so that building the DAG imports no torch

        return Captioner.load(self.captioner / "model", code=PROJECT)


@dataclass(frozen=True)
class Provenance:
    stage: str
    folder: Path
    settings: Mapping[str, Any]
    record: Path  # a JSON file with the `seconds` of its last job and the `versions` of its libraries


@dataclass(frozen=True)
class Sweep:
    name: str
    row: str
    folder: Path
    trials: Sequence[Mapping[str, Any]]
    seeds: Sequence[int]
    runs: Sequence[str]  # the names of their folders: the first trial's with each seed, then the second's
    training: str
    share_notes: Sequence[Sequence[str]]  # for each trial
