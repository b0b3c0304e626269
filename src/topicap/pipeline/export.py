"""Exporting a trained model from its runs in `work/` to a folder in `results/models/`."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from topicap.features.settings import IMPORTED
from topicap.inference.model_folder import ORDER_EMBEDDINGS, TOPICS, write_model_folder
from topicap.inference.peft_adapter import write_peft_adapter
from topicap.io.base_model import for_export
from topicap.io.files import write_json, write_record
from topicap.io.shared_paths import shorten_path
from topicap.io.text import read_json
from topicap.models.settings import CLTASettings, GuidedSettings
from topicap.pipeline.cache import files_of
from topicap.pipeline.plan import Plan
from topicap.pipeline.seen_pictures import add_missing_record
from topicap.pipeline.stage import MODEL
from topicap.pipeline.stages.backbone import BackboneStage, add_backbone
from topicap.pipeline.stages.captioner import CaptionerStage, add_captioner
from topicap.pipeline.stages.features import identity_of
from topicap.settings.rows import Row
from topicap.text.tokenizers import FILE as VOCABULARY
from topicap.topics.stored import top_words

TOPIC_WORDS = 20  # the number of words that a model folder keeps for each topic


@dataclass(frozen=True)
class Export:
    """The runs and settings that go into one model folder."""

    row: str
    beam: int
    search: dict[str, Any]  # the keys that are not at their default
    captioner: Path
    backbones: Sequence[Path | None]  # one for each feature store; None for imported features
    has_topics: bool = False
    lda: Path | None = None  # the run whose topics the model learned
    retrieval: Path | None = None  # the run that trained a guided model's order embeddings
    vocabulary: Path | None = None  # the vocabulary of those order embeddings
    start_folder: Path | None = None  # the model folder that supplies what the runs above do not

    @classmethod
    def of(cls, plan: Plan, row: Row) -> "Export":
        """Plan the export of the row's model for the first seed."""
        names = {identity_of(plan, name): name for name in row.features}.values()
        backbones = [
            None if plan.settings.features[n].source == IMPORTED else add_backbone(plan, n) for n in names
        ]
        search = row.recipe.search.model_dump(exclude_defaults=True)
        captioner = add_captioner(plan, row, plan.settings.seeds[0])
        sources = _topic_sources(plan, row, captioner)
        return cls(row.name, row.recipe.beam, search, captioner, backbones, **sources)

    def write(self, folder: Path) -> None:
        files = [path for path in files_of(CaptionerStage, self.captioner) if path.parent != self.captioner]
        backbones = [files_of(BackboneStage, backbone) if backbone else [] for backbone in self.backbones]
        row: dict[str, Any] = {"row": self.row, "beam": self.beam, "run": self.captioner.name}
        if self.search:
            row["search"] = self.search
        write_model_folder(folder, files, backbones, self._order_embedding_files(), **row)
        if self.has_topics:
            self._write_topic_words(folder)
        add_missing_record(folder, work_dir=self.captioner.parents[1])
        for path in folder.rglob("*.json"):
            stored = read_json(path)
            portable = _without_absolute_paths(stored)
            if portable != stored:  # `start_from` hashes these files, so do not rewrite one needlessly
                write_json(path, portable)
        write_peft_adapter(folder)

    def _order_embedding_files(self) -> list[Path]:
        if self.retrieval and self.vocabulary:
            return [*(self.retrieval / name for name in MODEL), self.vocabulary / VOCABULARY]
        if self.start_folder:
            return sorted((self.start_folder / ORDER_EMBEDDINGS).glob("[!.]*"))
        return []

    def _write_topic_words(self, folder: Path) -> None:
        if self.lda:
            write_record(folder, TOPICS, words=top_words(self.lda, TOPIC_WORDS))
        elif not self.start_folder:  # CLTA learned its topics without an LDA, so they have no words
            write_record(folder, TOPICS, words=None)
        elif (self.start_folder / f"{TOPICS}.json").is_file():
            shutil.copyfile(self.start_folder / f"{TOPICS}.json", folder / f"{TOPICS}.json")


def _topic_sources(plan: Plan, row: Row, captioner: Path) -> dict[str, Any]:
    """Return the fields of `Export` that say where the model's topics and order embeddings come from.

    A run that continues from another inherits both, so this follows `start` back until it finds them.
    """
    model = row.recipe.architecture
    if row.members or not isinstance(model, CLTASettings | GuidedSettings):
        return {}
    sources: dict[str, Any] = {"has_topics": True}
    run: Path | None = captioner
    while run:
        stage = plan.runs[run].stage
        inputs = stage.inputs
        if "classifier" in inputs:
            sources["lda"] = plan.runs[inputs["classifier"]].stage.inputs["topics"]
            if "retrieval" in inputs:
                sources |= {"retrieval": inputs["retrieval"], "vocabulary": inputs["vocabulary"]}
            return sources
        if "topics" in inputs and not isinstance(model, GuidedSettings):
            return sources | {"lda": inputs["topics"]}
        sources["start_folder"] = getattr(stage, "start_folder", None)
        run = inputs.get("start")
    return sources


def _without_absolute_paths(value: Any, key: str = "") -> Any:
    """Return a stored description in which local backbones and base models go by their names alone."""
    if isinstance(value, list):
        return [_without_absolute_paths(inner) for inner in value]
    if isinstance(value, dict):
        if key == "base" and "revision" in value:
            return for_export(value)
        return {name: _without_absolute_paths(inner, name) for name, inner in value.items()}
    if isinstance(value, str) and key in ("backbone", "_name_or_path"):  # the second is Hugging Face's
        return shorten_path(value)
    return value
