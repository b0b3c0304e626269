"""An artefact: the result of one stage, in a folder named after everything that it depends on."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from topicap.io.digests import digest
from topicap.io.files import write_json

FORMAT = 1
SETTINGS = "settings.json"
LOCK = ".lock"  # held by the job that is building it
FINISHED = "finished.json"  # written last. Snakemake does not know of it, so it never deletes it


class Stage(NamedTuple):
    version: int  # raise it when the stage's results change: Snakemake cannot see edits to the library
    function: str


STAGES = {
    "download": Stage(1, "topicap.pipeline.stages.data:download"),
    "scenes": Stage(1, "topicap.pipeline.stages.data:scenes"),
    "dataset": Stage(1, "topicap.pipeline.stages.data:dataset"),
    "vocabulary": Stage(1, "topicap.pipeline.stages.data:vocabulary"),
    "detector_env": Stage(1, "topicap.pipeline.stages.features:detector_env"),
    "backbone": Stage(1, "topicap.pipeline.stages.features:backbone"),
    "features": Stage(1, "topicap.pipeline.stages.features:features"),
    "regions": Stage(1, "topicap.pipeline.stages.features:regions"),
    "joined_regions": Stage(1, "topicap.pipeline.stages.features:joined_regions"),
    "imported": Stage(1, "topicap.pipeline.stages.imported:imported"),
    "extra_captions": Stage(1, "topicap.pipeline.stages.texts:extra_captions"),
    "caption_topics": Stage(1, "topicap.pipeline.stages.topics:caption_topics"),
    "sae": Stage(1, "topicap.pipeline.stages.sae:train"),
    "reconstructions": Stage(1, "topicap.pipeline.stages.sae:score"),
    "image_topics": Stage(1, "topicap.pipeline.stages.topics:image_topics"),
    "classifier": Stage(1, "topicap.pipeline.stages.classifier:train"),
    "retrieval": Stage(1, "topicap.pipeline.stages.retrieval:train"),
    "captioner": Stage(1, "topicap.pipeline.stages.captioner:train"),
    "captions": Stage(1, "topicap.pipeline.stages.captions:decode"),
    "scores": Stage(1, "topicap.pipeline.stages.scores:score"),
}
SEVERAL_GPUS = ("captioner", "sae")  # the others take minutes on one
STORES = ("features", "regions", "joined_regions", "imported")  # the stages that fill a feature store


@dataclass(frozen=True, eq=False)
class Artefact:
    stage: str
    name: str
    settings: Mapping[str, Any]
    inputs: Mapping[str, "Artefact"] = field(default_factory=dict)
    parts: Mapping[str, Any] = field(default_factory=dict)
    """For an input that is read only in part, that part's digest, which is hashed in place of the input's."""
    context: Mapping[str, Any] = field(default_factory=dict)
    """What the job needs and its result does not depend on: paths and hardware. It is not hashed."""
    after: Mapping[str, "Artefact"] = field(default_factory=dict)
    """Inputs that the result does not depend on either: a download, an environment, shards of the work."""

    @property
    def needs(self) -> dict[str, "Artefact"]:
        return {**self.inputs, **self.after}

    @cached_property
    def hash(self) -> str:
        inputs = {role: self.parts.get(role, source.hash) for role, source in self.inputs.items()}
        settings = _plain(self.settings, exclude_defaults=True)
        return digest([self.stage, STAGES[self.stage].version, settings, inputs])[:12]

    @property
    def folder(self) -> str:
        """Relative to the work folder, which can therefore be moved."""
        return f"{self.stage}/{self.name}-{self.hash}"

    def lineage(self, within: Callable[["Artefact"], bool] = lambda _: True) -> Iterator["Artefact"]:
        """This artefact and all that it is made from, each once, as far as they are `within` a bound."""
        waiting, seen = [self], set()
        while waiting:
            if (artefact := waiting.pop()).folder not in seen and within(artefact):
                seen.add(artefact.folder)
                waiting += artefact.needs.values()
                yield artefact

    def is_finished(self, work_dir: Path) -> bool:
        return (work_dir / self.folder / FINISHED).exists()

    def freeze(self, work_dir: Path) -> None:
        """Write down what the job will need, so that later edits to the config cannot reach it."""
        if self.is_finished(work_dir):
            return
        frozen = {
            "format": FORMAT,
            "stage": self.stage,
            "version": STAGES[self.stage].version,
            "settings": _plain(self.settings),
            "inputs": {role: source.folder for role, source in self.needs.items()},
            "parts": self.parts,
            "context": _plain(self.context),
        }
        write_json(work_dir / self.folder / SETTINGS, frozen)


def _plain(values: Mapping[str, Any], exclude_defaults: bool = False) -> dict[str, Any]:
    return {
        key: value.model_dump(mode="json", exclude_defaults=exclude_defaults)
        if isinstance(value, BaseModel)
        else value
        for key, value in values.items()
    }
