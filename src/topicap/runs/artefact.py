"""An artefact: the result of one stage, in a folder named after everything that it depends on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from topicap.digests import digest
from topicap.files import write_json

FORMAT = 1
SETTINGS = "settings.json"
FINISHED = "finished.json"  # written last. Snakemake does not know of it, so it never deletes it


class Stage(NamedTuple):
    version: int  # raise it when the stage's results change: Snakemake cannot see edits to the library
    function: str


STAGES = {
    "scenes": Stage(1, "topicap.stages.data:scenes"),
    "dataset": Stage(1, "topicap.stages.data:dataset"),
    "vocabulary": Stage(1, "topicap.stages.data:vocabulary"),
    "backbone": Stage(1, "topicap.stages.features:backbone"),
    "features": Stage(1, "topicap.stages.features:features"),
    "extra_captions": Stage(1, "topicap.stages.texts:extra_captions"),
    "caption_topics": Stage(1, "topicap.stages.topics:caption_topics"),
    "sae": Stage(1, "topicap.stages.sae:train"),
    "reconstructions": Stage(1, "topicap.stages.sae:score"),
    "image_topics": Stage(1, "topicap.stages.topics:image_topics"),
    "classifier": Stage(1, "topicap.stages.classifier:train"),
    "retrieval": Stage(1, "topicap.stages.retrieval:train"),
    "captioner": Stage(1, "topicap.stages.captioner:train"),
    "captions": Stage(1, "topicap.stages.captions:decode"),
    "scores": Stage(1, "topicap.stages.scores:score"),
}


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

    @cached_property
    def hash(self) -> str:
        inputs = {role: self.parts.get(role, source.hash) for role, source in self.inputs.items()}
        settings = _plain(self.settings, exclude_defaults=True)
        return digest([self.stage, STAGES[self.stage].version, settings, inputs])[:12]

    @property
    def folder(self) -> str:
        """Relative to the work folder, which can therefore be moved."""
        return f"{self.stage}/{self.name}-{self.hash}"

    def lineage(self) -> Iterator["Artefact"]:
        """This artefact and all that it is made from."""
        yield self
        for source in self.inputs.values():
            yield from source.lineage()

    def freeze(self, work_dir: Path) -> None:
        """Write down what the job will need, so that later edits to the config cannot reach it."""
        if (work_dir / self.folder / FINISHED).exists():
            return
        frozen = {
            "format": FORMAT,
            "stage": self.stage,
            "version": STAGES[self.stage].version,
            "settings": _plain(self.settings),
            "inputs": {role: source.folder for role, source in self.inputs.items()},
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
