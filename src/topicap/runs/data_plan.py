"""The artefacts that hold a config's data: dataset, vocabulary and features."""

import re
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

from topicap.data.dataset import SPLITS, Split
from topicap.data.fingerprint import Fingerprint, fingerprint
from topicap.digests import digest, path_digest
from topicap.errors import InputError, some_of
from topicap.metrics.tools import has_java
from topicap.runs.artefact import STAGES, Artefact
from topicap.settings.schema import Settings

DIGESTS = "digests"


class DataPlan:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.memory = settings.work_dir / DIGESTS
        self.compute = {"compute": settings.compute}  # the context of every job that uses torch

    @cached_property
    def java(self) -> bool:
        return has_java()

    @cached_property
    def scenes(self) -> Artefact:
        dataset = self.settings.dataset
        return Artefact("scenes", "synthetic", {"counts": dataset.scenes, "seed": dataset.seed})

    @cached_property
    def data(self) -> Fingerprint:
        if path := self.settings.dataset.path:
            return fingerprint(path, self.settings.dataset, self.memory)
        key = self.scenes.hash  # scenes do not exist yet, and follow from their settings
        return Fingerprint(
            "synthetic", "lists", key, key, dict.fromkeys(SPLITS, key), dict.fromkeys(SPLITS, key), []
        )

    @cached_property
    def dataset(self) -> Artefact:
        content = {key: value for key, value in asdict(self.data).items() if key != "missing"}
        inputs = {} if self.settings.dataset.path else {"scenes": self.scenes}
        return Artefact(
            "dataset", self.data.name, content, inputs, context={"dataset": self.settings.dataset}
        )

    def examples(self, *splits: Split) -> list[str]:
        """The digests of these splits' images and captions."""
        return [digests[split] for split in splits for digests in (self.data.images, self.data.captions)]

    def texts(self, *splits: Split) -> list[str]:
        """The digests of their captions alone."""
        return [self.data.captions[split] for split in splits]

    def subset(self, share: float) -> dict[str, dict[str, float]]:
        """The setting that restricts a stage to a share of the training images."""
        return {} if share == 1 else {"subset": {"share": share, "seed": self.settings.dataset.seed}}

    def content(self, key: str, path: Path, hint: str = "") -> str:
        """The digest of a file or folder that the config names under `key`."""
        if not path.exists():
            raise InputError(f"{key}: there is no file or folder {path}. {hint}".strip())
        return path_digest(path, self.memory)

    @cached_property
    def vocabulary(self) -> Artefact:
        return Artefact(
            "vocabulary",
            self.data.name,
            {"min_count": self.settings.text.min_count},
            inputs={"dataset": self.dataset},
            parts={"dataset": self.data.captions["train"]},
        )

    def backbone(self, features: str) -> Artefact:
        wanted = self.settings.features[features]
        name, path = (
            re.sub(r"[^\w.-]", "-", re.split("[:/]", wanted.backbone)[-1]),
            Path(wanted.weights).expanduser(),
        )
        weights = wanted.weights
        if weights not in ("pretrained", "untrained"):
            weights = self.content(
                f"features.{features}.weights", path, "Give 'pretrained', 'untrained' or a path."
            )
        settings = {"backbone": wanted.backbone, "weights": weights}
        return Artefact("backbone", name, settings, context={"weights": str(path)})

    def extractor(self, features: str) -> str:
        """The identity of a way to make features, whatever the images. A model accepts no other."""
        wanted = self.settings.features[features]
        how = wanted.model_dump(exclude={"backbone", "weights"}, exclude_defaults=True)
        return digest([self.backbone(features).hash, how, STAGES["features"].version])

    def features(self, features: str) -> Artefact:
        dataset, missing = self.settings.dataset, self.data.missing
        if missing and not dataset.skip_bad_images:
            raise InputError(
                f"{dataset.path} lacks {len(missing):,} of the images that its annotations name: "
                f"{some_of(missing)}. Add them, or set dataset.skip_bad_images to true."
            )
        backbone = self.backbone(features)
        wanted = self.settings.features[features].model_copy(update={"weights": backbone.settings["weights"]})
        return Artefact(
            "features",
            f"{self.data.name}-{backbone.name}",
            {"features": wanted, "identity": self.extractor(features)},
            inputs={"backbone": backbone, **self.dataset.inputs, "dataset": self.dataset},
            parts={"dataset": self.data.pictures},
            context={"dataset": dataset, **self.compute},
        )

    def trained_on_images(
        self, stage: str, name: str, settings: dict[str, object], features: str, **inputs: Artefact
    ) -> Artefact:
        """A model that reads the training and validation splits, and does not change with the test split."""
        return Artefact(
            stage,
            f"{self.data.name}-{name}",
            settings,
            inputs={"dataset": self.dataset, "features": self.features(features), **inputs},
            parts={"dataset": self.examples("train", "val"), "features": self.extractor(features)},
            context=self.compute,
        )
