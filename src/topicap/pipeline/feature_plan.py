"""The artefacts that give a dataset its features: from a backbone, from a detector, or imported."""

import re
from functools import cached_property
from pathlib import Path

from topicap.data.dataset import Split
from topicap.features.detector import environment
from topicap.features.imports.files import feature_files
from topicap.features.settings import DETECTRON2, IMPORTED
from topicap.io.digests import digest, file_digests
from topicap.io.errors import InputError, some_of
from topicap.pipeline.artefact import STAGES, Artefact
from topicap.pipeline.data_plan import DataPlan


class FeaturePlan(DataPlan):
    @cached_property
    def _detector(self) -> tuple[dict[str, Artefact], dict[str, str]]:
        """What a detector's job comes after, and its context: an environment to build, or a Python."""
        compute = self.settings.compute
        build = (
            environment.choose_build(compute.device)
            if compute.detector_env == "auto"
            else compute.detector_env
        )
        if build not in environment.BUILDS:
            return {}, {"python": str(Path(build).expanduser().absolute())}
        settings = {"build": build, "specification": digest(environment.specification(build).read_text())}
        return {"environment": Artefact("detector_env", build, settings)}, {}

    def network_name(self, features: str) -> str:
        return re.sub(r"[^\w.-]", "-", re.split("[:/]", self.settings.features[features].backbone)[-1])

    def backbone(self, features: str) -> Artefact:
        wanted = self.settings.features[features]
        weights, path = wanted.weights, Path(wanted.weights).expanduser()
        if weights not in ("pretrained", "untrained"):
            weights = self.content(
                f"features.{features}.weights", path, "Give 'pretrained', 'untrained' or a path."
            )
        after, python = self._detector if wanted.source == DETECTRON2 else ({}, {})
        settings = {"backbone": wanted.backbone, "weights": weights}
        context = {"weights": str(path), **python}
        return Artefact("backbone", self.network_name(features), settings, after=after, context=context)

    @cached_property
    def _imports(self) -> dict[Path, str]:
        return {}

    def _imported_content(self, features: str) -> str:
        path = self.settings.features[features].files
        assert path
        if path not in self._imports:
            self._imports[path] = ""
            try:
                if not path.exists():
                    raise InputError(f"there is no file or folder {path}.")
                root = path if path.is_dir() else path.parent
                files = [str(Path(file).relative_to(root)) for file in feature_files(path)]
                names = [Path(file).stem for file in files if file.endswith((".npz", ".npy"))]
                self._imports[path] = digest([names, file_digests(root, files, self.memory)])
            except InputError as error:
                self.fault(f"features.{features}.files: {error}")
        return self._imports[path]

    def extractor(self, features: str) -> str:
        """The identity of a way to make features, whatever the images. A model accepts no other."""
        wanted = self.settings.features[features].as_read()
        if wanted.source == IMPORTED:
            return digest([self._imported_content(features), wanted.ids, STAGES["imported"].version])
        how = wanted.model_dump(exclude={"backbone", "weights"}, exclude_defaults=True)
        stage = "regions" if wanted.source == DETECTRON2 else "features"
        return digest([self.backbone(features).hash, how, STAGES[stage].version])

    @cached_property
    def _stores(self) -> dict[str, Artefact]:
        return {}

    def features(self, features: str) -> Artefact:
        if features not in self._stores:
            self._stores[features] = self._store(features)
        return self._stores[features]

    def _store(self, features: str) -> Artefact:
        dataset, wanted = self.settings.dataset, self.settings.features[features].as_read()
        name, identity = f"{self.data.name}-{self.network_name(features)}", self.extractor(features)
        if wanted.source == IMPORTED:
            return Artefact(
                "imported",
                name,
                {"ids": wanted.ids, "identity": identity},
                inputs={"dataset": self.dataset},
                parts={"dataset": self.data.ids},
                context={"dataset": dataset, "files": str(wanted.files)},
            )
        if (missing := self.data.missing) and not dataset.skip_bad_images:
            self.fault(
                f"{dataset.path} lacks {len(missing):,} of the images that its annotations name: "
                f"{some_of(missing)}. Add them, or set dataset.skip_bad_images to true."
            )
        backbone = self.backbone(features)
        settings = {
            "features": wanted.model_copy(update={"weights": backbone.settings["weights"]}),
            "identity": identity,
        }
        inputs = {"backbone": backbone, **self.dataset.inputs, "dataset": self.dataset}
        parts, context = {"dataset": self.data.pictures}, {"dataset": dataset, **self.compute}
        if wanted.source != DETECTRON2:
            return Artefact("features", name, settings, inputs, parts, context)
        (after, python), count = self._detector, self.settings.compute.shards
        shards = {
            f"shard{n}": Artefact(
                "regions",
                f"{name}-{n + 1}of{count}",
                settings | {"shard": [n, count]},
                inputs,
                parts,
                context | python,
                after,
            )
            for n in range(count)
        }
        return Artefact("joined_regions", name, settings, inputs, parts, {"dataset": dataset}, after=shards)

    def pictures(self, features: str, *splits: Split) -> list[str]:
        """The digests of these splits' images, as far as these features depend on them."""
        known = self.data.ids if self.settings.features[features].source == IMPORTED else self.data.images
        return [known[split] for split in splits]

    def trained_on_images(
        self, stage: str, name: str, settings: dict[str, object], features: str, **inputs: Artefact
    ) -> Artefact:
        """A model that reads the training and validation splits, and does not change with the test split."""
        read = zip(self.pictures(features, "train", "val"), self.texts("train", "val"), strict=True)
        return Artefact(
            stage,
            f"{self.data.name}-{name}",
            settings,
            inputs={"dataset": self.dataset, "features": self.features(features), **inputs},
            parts={"dataset": [part for pair in read for part in pair], "features": self.extractor(features)},
            context=self.compute,
        )
