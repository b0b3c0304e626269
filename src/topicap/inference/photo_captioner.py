"""Captioning photographs with a folder from `results/models/`, or with a pretrained model as published."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
import torch
from PIL import Image
from pydantic import ValidationError

from topicap.features.backbones import Backbone
from topicap.features.detector.environment import find_python
from topicap.features.detector.regions import RegionExtractor
from topicap.features.extractor import Extractor, GridExtractor
from topicap.features.settings import DETECTRON2, IMPORTED, PRETRAINED, USER_CLASS, FeatureSettings, source_of
from topicap.features.store import Features
from topicap.inference.candidate import Candidate
from topicap.inference.captioner import Captioner
from topicap.inference.model_folder import backbone_folder, check_weights
from topicap.inference.settings import PLAIN, SearchSettings
from topicap.io.base_model import pin
from topicap.io.digests import digest
from topicap.io.errors import InputError
from topicap.io.records import read_record
from topicap.io.settings import FEW
from topicap.models.decoder import Sizes, build_decoder
from topicap.models.settings import model_settings
from topicap.runtime.devices import computing_in, inference_precision
from topicap.runtime.prefetch import prefetch
from topicap.runtime.user_code import Code, import_class, user_errors

BATCH = 16
PRETRAINED_TOKENS = 60  # the longest caption of a model that was not tuned
Photo = str | PathLike[str] | Image.Image


class Captioned(NamedTuple):
    candidates: list[Candidate]  # the best first
    features: Features

    @property
    def caption(self) -> str:
        return self.candidates[0].caption


@dataclass(frozen=True, repr=False)
class PhotoCaptioner:
    """What `topicap.load` returns. Its public methods are `caption` and `candidates`."""

    captioner: Captioner
    extractors: Sequence[Extractor]  # an ensemble may have several
    device: torch.device
    beam: int
    search: SearchSettings
    identity: str  # a digest of its weights, and of the source of any user's classes that it runs

    @classmethod
    def open(cls, folder: Path, device: torch.device, code: Code) -> "PhotoCaptioner":
        if not (folder / "row.json").is_file():
            raise InputError(
                f"{folder} is not a model's folder, such as results/models/updown-xe: it has no row.json."
            )
        row = read_record(folder, "row")
        check_weights(folder, row)
        captioner = Captioner.load(folder, device, code)
        origins = enumerate([captioner.origin, *captioner.other_origins])
        extractors = [_extractor(backbone_folder(folder, n), origin, device, code) for n, origin in origins]
        return cls(
            captioner,
            extractors,
            device,
            int(row["beam"]),
            SearchSettings(**row.get("search", {})),
            _identity(row, captioner, code),
        )

    @classmethod
    def pretrained(cls, name: str, device: torch.device) -> "PhotoCaptioner":
        from topicap.features.backbones.pretrained import VisionEncoder, config_of  # they import transformers
        from topicap.text.tokenizers import Subwords

        width = config_of(pin(name, with_weights=False)).text_config.hidden_size
        base, settings = pin(name), FeatureSettings(backbone=f"{PRETRAINED}:{name}")
        extractor = GridExtractor(
            VisionEncoder(base), settings, device, precision=inference_precision("auto", device)
        )
        tokenizer, model = Subwords(base), model_settings({"decoder": "pretrained", "attention": "none"})
        decoder = build_decoder(model, Sizes(len(tokenizer), width, width, base=base)).to(device)
        captioner = Captioner(decoder, tokenizer, extractor.origin(digest(base)), PRETRAINED_TOKENS)
        return cls(captioner, [extractor], device, 1, PLAIN, digest(base))

    @overload
    def caption(self, images: Photo, beam: int | None = None, **search: Any) -> str: ...
    @overload
    def caption(self, images: Iterable[Photo], beam: int | None = None, **search: Any) -> list[str]: ...
    def caption(
        self, images: Photo | Iterable[Photo], beam: int | None = None, **search: Any
    ) -> str | list[str]:
        """The captions of paths or Pillow images, in their order; of a single one, its caption.

        `beam` and the keys of `search`, such as `length_penalty`, are by default the row's own.
        An image that cannot be read raises `topicap.InputError`.
        """
        if isinstance(images, str | PathLike | Image.Image):
            return self.caption([images], beam, **search)[0]
        return [found[0].caption for found in self._candidates(images, 1, beam, search)]

    @overload
    def candidates(
        self, images: Photo, count: int = 1, beam: int | None = None, **search: Any
    ) -> list[Candidate]: ...
    @overload
    def candidates(
        self, images: Iterable[Photo], count: int = 1, beam: int | None = None, **search: Any
    ) -> list[list[Candidate]]: ...
    def candidates(
        self, images: Photo | Iterable[Photo], count: int = 1, beam: int | None = None, **search: Any
    ) -> list[Candidate] | list[list[Candidate]]:
        """Like `caption`, with `count` for each image.

        Each has a `caption`, a `probability` and a `confidence`.
        """
        if isinstance(images, str | PathLike | Image.Image):
            return self._candidates([images], count, beam, search)[0]
        return self._candidates(images, count, beam, search)

    def _candidates(
        self, images: Iterable[Photo], count: int, beam: int | None, search: dict[str, Any]
    ) -> list[list[Candidate]]:
        candidates = []
        for found in self.each(
            [i if isinstance(i, Image.Image) else Path(i) for i in images], beam, count, **search
        ):
            if isinstance(found, InputError):
                raise found
            candidates.append(found.candidates)
        return candidates

    def each(
        self, images: Sequence[Path | Image.Image], beam: int | None, count: int = 1, **options: Any
    ) -> Iterator[Captioned | InputError]:
        """For each image in turn, its captions, or why it cannot be read."""
        for what, number in {"beam": beam, "count": count}.items():
            if number is not None and not 1 <= number <= FEW:
                raise InputError(f"The {what} is {number}, and should be from 1 to {FEW:,}.")
        search, beam = self._search(options), beam or self.beam
        size = min(
            max(1, 5 * BATCH // max(5, beam, count)), *(e.max_batch_size or BATCH for e in self.extractors)
        )
        # As the workflow computed, so that a photograph gets the caption that it got there.
        precision = inference_precision(self.captioner.origin.get("precision", "fp32"), self.device)
        firsts = range(0, len(images), size)
        batches = prefetch(lambda first: list(map(self._read, images[first : first + size])), firsts, ahead=1)
        for read in batches:
            found: Iterator[Captioned] = iter(())
            if good := [image for image in read if not isinstance(image, InputError)]:
                seeds = [_image_seed(prepared[0]) for prepared in good] if search.samples else None
                with user_errors():
                    each = (
                        extractor(own)
                        for extractor, own in zip(self.extractors, zip(*good, strict=True), strict=True)
                    )
                    features = [
                        replace(own, others=tuple(others)) for own, *others in zip(*each, strict=True)
                    ]
                    with computing_in(precision, self.device):
                        found = map(
                            Captioned,
                            self.captioner.candidates(features, beam, search, count, seeds),
                            features,
                        )
            yield from (image if isinstance(image, InputError) else next(found) for image in read)

    def _read(self, image: Path | Image.Image) -> list[Any] | InputError:
        prepared = [extractor.try_to_read(image) for extractor in self.extractors]
        return next((fault for fault in prepared if isinstance(fault, InputError)), prepared)

    def _search(self, options: dict[str, Any]) -> SearchSettings:
        try:
            return SearchSettings(**self.search.model_dump() | options)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            if fault["type"] == "extra_forbidden":
                cause = f"there is no such option. The options are {', '.join(SearchSettings.model_fields)}"
            raise InputError(
                f"The search cannot be used: {''.join(f'{key}: ' for key in fault['loc'])}{cause}."
            ) from None


def _identity(row: dict[str, Any], captioner: Captioner, code: Code) -> str:
    """Return a digest that changes with the model's weights and with the user's code that runs them."""
    sources = captioner.code_digests
    for origin in (captioner.origin, *captioner.other_origins):
        if source_of(origin["backbone"]) == USER_CLASS:
            sources[origin["backbone"]] = import_class(origin["backbone"], Backbone, code).digest
    return digest([row, sources]) if sources else digest(row)


def _image_seed(prepared: np.ndarray | tuple[np.ndarray, ...]) -> int:
    """Derive a sampling seed from an image's pixels, so that its place in a list does not matter."""
    pixels = prepared[0] if isinstance(prepared, tuple) else prepared  # a detector adds the image's scale
    return zlib.crc32(pixels.tobytes())


def _extractor(backbone: Path, origin: dict[str, Any], device: torch.device, code: Code) -> Extractor:
    own = {key: value for key, value in origin.items() if key not in ("identity", "precision", "base")}
    if own["backbone"] == IMPORTED:
        raise InputError(
            f"{backbone.parent} was trained on imported features, so it has no backbone for other images."
        )
    if own["backbone"].startswith(f"{DETECTRON2}:"):
        return RegionExtractor(backbone, FeatureSettings(**own), device, find_python())
    how = own.pop("preprocessing")
    settings = FeatureSettings(**own, image_size=how["size"], crop=bool(how["crop_share"]))
    return GridExtractor(
        backbone, settings, device, code, inference_precision(origin.get("precision", "fp32"), device)
    )
