"""Captioning photographs with a folder from `results/models/`, and nothing else."""

from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple, overload

import torch
from PIL import Image

from topicap.features.detector.environment import find_python
from topicap.features.detector.regions import RegionExtractor
from topicap.features.extractor import Extractor
from topicap.features.grid import GridExtractor
from topicap.features.settings import DETECTRON2, IMPORTED, FeatureSettings
from topicap.features.store import Features
from topicap.inference.captioner import Captioner
from topicap.inference.model_folder import check_weights
from topicap.io.errors import InputError
from topicap.io.records import read_record
from topicap.io.settings import FEW
from topicap.runtime.devices import computing_in, inference_precision
from topicap.runtime.prefetch import prefetch
from topicap.runtime.user_code import Code, user_errors

BATCH = 16
Photo = str | PathLike[str] | Image.Image


class Captioned(NamedTuple):
    caption: str
    features: Features


class PhotoCaptioner:
    """What `topicap.load` returns. Its one public method is `caption`."""

    def __init__(self, folder: Path, device: torch.device, code: Code) -> None:
        if not (folder / "row.json").is_file():
            raise InputError(
                f"{folder} is not a model's folder, such as results/models/updown-xe: it has no row.json."
            )
        row = read_record(folder, "row")
        check_weights(folder, row)
        self.beam = int(row["beam"])
        self.captioner = Captioner.load(folder, device, code)
        # As the workflow computed, so that a photograph gets the caption that it got there.
        self.device = device
        self.precision = inference_precision(self.captioner.origin.get("precision", "fp32"), device)
        self.extractor = self._extractor(folder, device, code)

    def _extractor(self, folder: Path, device: torch.device, code: Code) -> Extractor:
        origin = {
            key: value for key, value in self.captioner.origin.items() if key not in ("identity", "precision")
        }
        if origin["backbone"] == IMPORTED:
            raise InputError(
                f"{folder} was trained on imported features, so it has no backbone for other images."
            )
        if origin["backbone"].startswith(f"{DETECTRON2}:"):
            return RegionExtractor(folder / "backbone", FeatureSettings(**origin), device, find_python())
        how = origin.pop("preprocessing")
        settings = FeatureSettings(**origin, image_size=how["size"], crop=bool(how["crop_share"]))
        return GridExtractor(folder / "backbone", settings, device, code, self.precision)

    @overload
    def caption(self, images: Photo, beam: int | None = None) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def caption(self, images: Iterable[Photo], beam: int | None = None) -> list[str]: ...
    def caption(self, images: Photo | Iterable[Photo], beam: int | None = None) -> str | list[str]:
        """The captions of paths or Pillow images, in their order; of a single one, its caption.

        `beam` is by default the row's own. An image that cannot be read raises `topicap.InputError`.
        """
        if isinstance(images, str | PathLike | Image.Image):
            return self.caption([images], beam)[0]
        captions = []
        for found in self.each([i if isinstance(i, Image.Image) else Path(i) for i in images], beam):
            if isinstance(found, InputError):
                raise found
            captions.append(found.caption)
        return captions

    def each(
        self, images: Sequence[Path | Image.Image], beam: int | None
    ) -> Iterator[Captioned | InputError]:
        """For each image in turn, its caption, or why it cannot be read."""
        if beam is not None and not 1 <= beam <= FEW:
            raise InputError(f"The beam is {beam}, and should be from 1 to {FEW:,}.")
        batches = (images[start : start + BATCH] for start in range(0, len(images), BATCH))
        for read in prefetch(lambda batch: list(map(self.extractor.try_to_read, batch)), batches, ahead=1):
            good = [image for image in read if not isinstance(image, InputError)]
            with user_errors():
                features = self.extractor(good) if good else []
                with computing_in(self.precision, self.device):
                    captions = self.captioner.caption(features, beam or self.beam) if good else []
            found = map(Captioned, captions, features)
            yield from (image if isinstance(image, InputError) else next(found) for image in read)
