"""Which artefacts a config's rows need. This is the one place that says what each result depends on."""

import re
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

from topicap.data.dataset import SPLITS, Split
from topicap.data.fingerprint import Fingerprint, fingerprint
from topicap.digests import digest, path_digest
from topicap.errors import InputError
from topicap.metrics.tools import has_java, unavailable
from topicap.runs.artefact import STAGES, Artefact
from topicap.settings.load import Row
from topicap.settings.schema import Settings

DIGESTS = "digests"
CORENLP = "corenlp"


class Plan:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.memory = settings.work_dir / DIGESTS

    # Data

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
            "synthetic", "lists", key, dict.fromkeys(SPLITS, key), dict.fromkeys(SPLITS, key), []
        )

    @cached_property
    def dataset(self) -> Artefact:
        content = {key: value for key, value in asdict(self.data).items() if key != "missing"}
        inputs = {} if self.settings.dataset.path else {"scenes": self.scenes}
        return Artefact(
            "dataset", self.data.name, content, inputs, context={"dataset": self.settings.dataset}
        )

    def _examples(self, *splits: Split) -> list[str]:
        """The digests of these splits' images and captions."""
        return [digests[split] for split in splits for digests in (self.data.images, self.data.captions)]

    @cached_property
    def vocabulary(self) -> Artefact:
        return Artefact(
            "vocabulary",
            self.data.name,
            {"min_count": self.settings.text.min_count},
            inputs={"dataset": self.dataset},
            parts={"dataset": self.data.captions["train"]},
        )

    # Features

    def backbone(self, features: str) -> Artefact:
        wanted = self.settings.features[features]
        weights, name = wanted.weights, re.sub(r"[^\w.-]", "-", re.split("[:/]", wanted.backbone)[-1])
        if weights not in ("pretrained", "untrained"):
            path = Path(weights).expanduser()
            if not path.exists():
                raise InputError(
                    f"features.{features}.weights: there is no file or folder {path}. "
                    "The value is 'pretrained', 'untrained' or a path."
                )
            weights = path_digest(path, self.memory)
        settings = {"backbone": wanted.backbone, "weights": weights}
        return Artefact(
            "backbone", name, settings, context={"weights": str(Path(wanted.weights).expanduser())}
        )

    def extractor(self, features: str) -> str:
        """The identity of a way to make features, whatever the images. A model accepts no other."""
        wanted = self.settings.features[features]
        how = wanted.model_dump(exclude={"backbone", "weights"}, exclude_defaults=True)
        return digest([self.backbone(features).hash, how, STAGES["features"].version])

    def features(self, features: str) -> Artefact:
        backbone = self.backbone(features)
        wanted = self.settings.features[features].model_copy(update={"weights": backbone.settings["weights"]})
        return Artefact(
            "features",
            f"{self.data.name}-{backbone.name}",
            {"features": wanted, "identity": self.extractor(features)},
            inputs={"backbone": backbone, **self.dataset.inputs, "dataset": self.dataset},
            parts={"dataset": self.data.pictures},
            context={"dataset": self.settings.dataset, "compute": self.settings.compute},
        )

    # Captioners

    def captioner(self, row: Row, seed: int) -> Artefact:
        recipe = row.recipe
        return Artefact(
            "captioner",
            f"{self.data.name}-{recipe.model.decoder}-{row.training}-seed{seed}",
            {"model": recipe.model, "xe": recipe.xe, "text": self.settings.text, "seed": seed},
            inputs={
                "dataset": self.dataset,
                "vocabulary": self.vocabulary,
                "features": self.features(recipe.features),
            },
            parts={"dataset": self._examples("train", "val"), "features": self.extractor(recipe.features)},
            context={"compute": self.settings.compute},
        )

    def captions(self, row: Row, seed: int) -> Artefact:
        captioner, features = self.captioner(row, seed), row.recipe.features
        return Artefact(
            "captions",
            f"{captioner.name}-beam{row.recipe.beam}",
            {"beam": row.recipe.beam},
            inputs={"captioner": captioner, "dataset": self.dataset, "features": self.features(features)},
            parts={"dataset": self.data.images["test"], "features": self.extractor(features)},
            context={"compute": self.settings.compute},
        )

    # Scores

    @cached_property
    def left_out(self) -> dict[str, str]:
        """The wanted metrics that this machine cannot compute, with the reasons."""
        return unavailable(self.settings.evaluation.metrics, self.settings.work_dir / CORENLP)

    @cached_property
    def java(self) -> bool:
        return has_java()

    def scores(self, row: Row, seed: int) -> Artefact:
        """Its hash covers the tools at hand, so that installing Java or CoreNLP scores again."""
        captions = self.captions(row, seed)
        metrics = sorted(self.settings.evaluation.metrics)
        return Artefact(
            "scores",
            captions.name,
            {"metrics": metrics, "left_out": sorted(self.left_out), "java": self.java},
            inputs={"captions": captions, "dataset": self.dataset},
            parts={"dataset": self._examples("test")},
        )
