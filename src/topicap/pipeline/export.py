"""Gathering a trained model and its backbones, from their runs, into a model folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from topicap.features.settings import IMPORTED
from topicap.inference.model_folder import write_model_folder
from topicap.pipeline.cache import files_of
from topicap.pipeline.config.rows import Row
from topicap.pipeline.plan import Plan
from topicap.pipeline.stages.backbone import BackboneStage, add_backbone
from topicap.pipeline.stages.captioner import CaptionerStage, add_captioner
from topicap.pipeline.stages.features import identity_of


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
