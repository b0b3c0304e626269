"""Captioning image files with a folder from `results/models/`, and nothing else."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from topicap.captioner import Captioner
from topicap.errors import InputError
from topicap.features.extract import Extractor
from topicap.runs.records import read_record
from topicap.settings.schema import FeatureSettings

BATCH = 16


class PhotoCaptioner:
    def __init__(self, folder: Path, device: torch.device) -> None:
        if not (folder / "row.json").is_file():
            raise InputError(
                f"{folder} is not a model's folder, such as results/models/updown-xe: it has no row.json."
            )
        self.beam: int = read_record(folder, "row")["beam"]
        self.captioner = Captioner.load(folder, device)
        origin = self.captioner.origin
        size, crop_share = origin["preprocessing"]["size"], origin["preprocessing"]["crop_share"]
        settings = FeatureSettings(
            backbone=origin["backbone"], image_size=size, crop=bool(crop_share), grid=origin["grid"]
        )
        self.extractor = Extractor(folder / "backbone", settings, device)

    def caption(self, paths: Sequence[Path], beam: int | None = None) -> Iterator[str | InputError]:
        """For each file in turn, its caption, or why it cannot be read."""
        for start in range(0, len(paths), BATCH):
            read = [self.extractor.try_to_read(path) for path in paths[start : start + BATCH]]
            pixels = [image for image in read if not isinstance(image, InputError)]
            captions = iter(
                self.captioner.caption(self.extractor(pixels), beam or self.beam) if pixels else []
            )
            yield from (image if isinstance(image, InputError) else next(captions) for image in read)
