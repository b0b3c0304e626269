"""The stage that saves the weights of a backbone or a detector, so that later jobs need no internet."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from pydantic import Field

from topicap.features.settings import DESCRIPTION, DETECTORS, DETECTRON2, PRETRAINED, USER_CLASS, source_of
from topicap.io.base_model import is_local
from topicap.io.files import read_json_or_empty
from topicap.pipeline.cache import Run
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Job, Stage, Unhashed
from topicap.pipeline.stages.detector_env import add_detector_env, python_errors
from topicap.runtime.user_code import PROJECT, import_class


class BackboneStage(Stage):
    """Downloads, copies or initialises a network's weights."""

    rule, version = "backbone", 1
    cost = "weights"
    in_report = False
    files, optional_files = (DESCRIPTION, "*.safetensors"), ("*.json",)

    backbone: str
    weights: str  # "pretrained", "untrained", or the digest of local weights
    code: str = ""  # the digest of the source of a user's class
    # This corrected the Visual Genome detector. Raising `version` would have rerun every other backbone too.
    follows_caffe: bool = False
    weights_path: Unhashed[str] = Field(serialization_alias="weights")
    python: Unhashed[Path | None] = None  # the detector's Python; other backbones have none
    device: Unhashed[str] = "cpu"  # the `compute.device` that this Python is tested with

    @classmethod
    def files_in(cls, folder: Path) -> tuple[str, ...]:
        """Return the files of a finished run, which need not include weights.

        A pretrained model's weights stay where they are, and a built-in backbone has none.
        """
        if (folder / "base.json").exists():
            return (DESCRIPTION, "base.json")
        if source_of(read_json_or_empty(folder / DESCRIPTION).get("backbone", "")) == "builtin":
            return (DESCRIPTION,)
        return cls.files

    def run(self, job: Job) -> None:
        from topicap.features.backbones import fetch_backbone
        from topicap.features.detector.weights import fetch_detector

        PROJECT.check_unchanged(self.backbone, _source_digest(self.backbone), self.code)
        if self.python:
            fetch_detector(self.backbone.partition(":")[2], self.weights_path, job.folder, self.python)
        else:
            fetch_backbone(self.backbone, self.weights_path, job.folder)

    def preflight_errors(self, folder: Path) -> Iterator[str]:
        if self.python:
            yield from python_errors(self.python, self.device)
        if problem := self._unobtainable(folder):
            yield problem

    def _unobtainable(self, folder: Path) -> str | None:
        """Return why the weights cannot be downloaded or used, or None if they can."""
        if not self.weights:  # The local path does not exist, which planning has reported already.
            return None
        source, name = source_of(self.backbone), self.backbone.partition(":")[2]
        if source == DETECTRON2 and self.weights == "pretrained":
            from topicap.features.detector.weights import unobtainable

            return unobtainable(name, folder)
        if source in (PRETRAINED, "huggingface") or (
            source == "torchvision" and self.weights == "pretrained"
        ):
            from topicap.features.backbones import source_module

            if source == "huggingface" and self.weights not in ("pretrained", "untrained"):
                return source_module(self.backbone).unobtainable(name, self.weights_path)
            return source_module(self.backbone).unobtainable(name)
        return None


def fetches_detector(runs: Iterable[Run]) -> bool:
    """Return whether any of these runs fetches a detector's weights."""
    return any(isinstance(run.stage, BackboneStage) and run.stage.python for run in runs)


def _source_digest(backbone: str) -> str:
    """Return the digest of a user's backbone class, or "" for any other backbone."""
    if source_of(backbone) != USER_CLASS:
        return ""
    from topicap.features.backbones import Backbone

    return import_class(backbone, Backbone, PROJECT).digest


def network_name(plan: Plan, features: str) -> str:
    """Return a name for the folders of these features: `resnet-50` for `huggingface:microsoft/resnet-50`."""
    backbone = plan.settings.features[features].backbone
    last_part = re.split("[:/]", backbone.rstrip("/"))[-1]
    return re.sub(r"[^\w.-]", "-", last_part)


@cache
def add_backbone(plan: Plan, features: str) -> Path:
    """Add the run that fetches the network of the config's `features.<features>`, and return its folder."""
    settings = plan.settings.features[features]
    weights, path = settings.weights, Path(settings.weights).expanduser()
    if weights not in ("pretrained", "untrained"):
        weights = plan.content(
            f"features.{features}.weights", path, "Give 'pretrained', 'untrained' or a path."
        )
    elif settings.source == PRETRAINED and is_local(settings.network):
        weights = plan.content(f"features.{features}.backbone", Path(settings.network).expanduser())
    is_detector = settings.source == DETECTRON2
    python, after = add_detector_env(plan) if is_detector else (None, [])
    stage = BackboneStage(
        backbone=settings.backbone,
        weights=weights,
        code=_source_digest(settings.backbone),
        follows_caffe=is_detector and DETECTORS[settings.network].follows_caffe,
        weights_path=str(path),
        python=python,
        device=plan.settings.compute.device,
    )
    return plan.add(stage, network_name(plan, features), after=after)
