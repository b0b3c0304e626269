"""Fetching the weights of a backbone or a detector into a folder that needs no network."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from pydantic import Field

from topicap.features.settings import DETECTORS, DETECTRON2, PRETRAINED, USER_CLASS, source_of
from topicap.io.base_model import is_local
from topicap.io.digests import recall
from topicap.io.download import unreachable
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Job, Stage, Unhashed
from topicap.pipeline.stages.detector_env import add_detector_env, python_faults
from topicap.runtime.user_code import PROJECT, import_class


class BackboneStage(Stage):
    rule, version = "backbone", 1
    files, optional_files = ("backbone.json", "*.safetensors"), ("*.json",)

    backbone: str
    weights: str  # pretrained, untrained, or the digest of local ones
    code: str = ""  # the digest of the source of a user's class
    weights_path: Unhashed[str] = Field(serialization_alias="weights")
    python: Unhashed[Path | None] = None  # a detector's

    @classmethod
    def files_in(cls, folder: Path) -> tuple[str, ...]:
        """Return the files of a finished run, which need not include weights.

        A pretrained model's weights stay where they are, and a built-in backbone has none.
        """
        if (folder / "base.json").exists():
            return ("backbone.json", "base.json")
        if source_of(recall(folder / "backbone.json").get("backbone", "")) == "builtin":
            return ("backbone.json",)
        return cls.files

    def run(self, job: Job) -> None:
        from topicap.features.backbones import fetch_backbone
        from topicap.features.detector.weights import fetch_detector

        PROJECT.check_unchanged(self.backbone, _source_digest(self.backbone), self.code)
        if self.python:
            fetch_detector(self.backbone.partition(":")[2], self.weights_path, job.folder, self.python)
        else:
            fetch_backbone(self.backbone, self.weights_path, job.folder)

    def faults(self, folder: Path) -> Iterator[str]:
        source, name = source_of(self.backbone), self.backbone.partition(":")[2]
        yield from python_faults(self.python)
        if (source, self.weights) == (DETECTRON2, "pretrained"):
            url = DETECTORS[name].url
            if not (folder / DETECTORS[name].file).exists() and (cause := unreachable(url)):
                yield f"{url} cannot be downloaded ({cause}). Fetch it elsewhere and name it in `weights`."
        elif source == PRETRAINED:
            from topicap.models.vlm.base import unobtainable

            yield from filter(None, [self.weights and unobtainable(name)])
        elif source == "huggingface" or (source, self.weights) == ("torchvision", "pretrained"):
            from topicap.features.backbones import library_of

            local = [self.weights_path] * (self.weights not in ("pretrained", "untrained"))
            if self.weights:  # a path that is not there has been reported already
                yield from filter(None, [library_of(self.backbone).unobtainable(name, *local)])


def _source_digest(backbone: str) -> str:
    if source_of(backbone) != USER_CLASS:
        return ""
    from topicap.features.backbones import Backbone

    return import_class(backbone, Backbone, PROJECT).digest


def network_name(plan: Plan, features: str) -> str:
    return re.sub(
        r"[^\w.-]", "-", re.split("[:/]", plan.settings.features[features].backbone.rstrip("/"))[-1]
    )


@cache
def add_backbone(plan: Plan, features: str) -> Path:
    wanted = plan.settings.features[features]
    weights, path = wanted.weights, Path(wanted.weights).expanduser()
    if weights not in ("pretrained", "untrained"):
        weights = plan.content(
            f"features.{features}.weights", path, "Give 'pretrained', 'untrained' or a path."
        )
    elif wanted.source == PRETRAINED and is_local(wanted.network):
        weights = plan.content(f"features.{features}.backbone", Path(wanted.network).expanduser())
    python, after = add_detector_env(plan) if wanted.source == DETECTRON2 else (None, [])
    code = _source_digest(wanted.backbone)
    stage = BackboneStage(
        backbone=wanted.backbone, weights=weights, code=code, weights_path=str(path), python=python
    )
    return plan.add(stage, network_name(plan, features), after=after)
