"""Gathering a trained model and its backbones, from their runs, into a model folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from topicap.features.settings import IMPORTED
from topicap.inference.model_folder import write_model_folder
from topicap.io.base_model import for_export
from topicap.io.files import write_json
from topicap.io.shared_paths import shorten_path
from topicap.io.text import read_json
from topicap.pipeline.cache import files_of
from topicap.pipeline.plan import Plan
from topicap.pipeline.seen_pictures import add_missing_record
from topicap.pipeline.stages.backbone import BackboneStage, add_backbone
from topicap.pipeline.stages.captioner import CaptionerStage, add_captioner
from topicap.pipeline.stages.features import identity_of
from topicap.settings.rows import Row


@dataclass(frozen=True)
class Export:
    row: str
    beam: int
    search: dict[str, Any]  # the keys that are not at their default
    captioner: Path
    backbones: Sequence[Path | None]  # for each kind of features; imported ones have none

    @classmethod
    def of(cls, plan: Plan, row: Row) -> "Export":
        """It takes the first seed."""
        names = {identity_of(plan, name): name for name in row.features}.values()
        backbones = [
            None if plan.settings.features[n].source == IMPORTED else add_backbone(plan, n) for n in names
        ]
        search, seed = row.recipe.search.model_dump(exclude_defaults=True), plan.settings.seeds[0]
        return cls(row.name, row.recipe.beam, search, add_captioner(plan, row, seed), backbones)

    def write(self, folder: Path) -> None:
        files = [path for path in files_of(CaptionerStage, self.captioner) if path.parent != self.captioner]
        backbones = [files_of(BackboneStage, backbone) if backbone else [] for backbone in self.backbones]
        search = {"search": self.search} if self.search else {}
        write_model_folder(
            folder, files, backbones, row=self.row, beam=self.beam, run=self.captioner.name, **search
        )
        add_missing_record(folder, work_dir=self.captioner.parents[1])
        for path in folder.rglob("*.json"):
            stored = read_json(path)
            portable = _without_absolute_paths(stored)
            if portable != stored:  # `start_from` knows a folder by its bytes, so the others stay as they are
                write_json(path, portable)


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
