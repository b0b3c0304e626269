"""What the tables, figures and page are handed. Most of the paths are folders of runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from topicap.runtime.user_code import PROJECT

if TYPE_CHECKING:
    from topicap.inference.captioner import Captioner


@dataclass(frozen=True)
class TableRow:
    paper: str
    model: str
    training: str
    dataset: str
    note: str
    missing_images: int
    features: str
    features_note: str
    seeds: Sequence[int]
    published_cider: float | None
    captions: Sequence[Path]  # one for each seed
    scores: Sequence[Path]
    more_columns: Mapping[str, object]

    @property
    def name(self) -> str:
        return f"{self.model}-{self.training}"


@dataclass(frozen=True)
class Gallery:
    dataset: Path
    source: Path  # the user's folder of images and captions
    splits: Path | None
    count: int


@dataclass(frozen=True)
class TrainedModel:
    captioner: Path
    features: Path
    beam: int

    def load(self) -> "Captioner":
        from topicap.inference.captioner import Captioner  # here, so that building the DAG imports no torch

        return Captioner.load(self.captioner / "model", code=PROJECT)


@dataclass(frozen=True)
class Provenance:
    stage: str
    folder: Path
    settings: Mapping[str, Any]
    record: Path  # a JSON file with the `seconds` of its last job and the `versions` of its libraries
