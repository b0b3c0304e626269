"""The model that `topicap.load` returns: a captioner together with the backbones that make its features."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
import torch
from PIL import Image
from pydantic import ValidationError

from topicap.data.facts import column_key, facts_text
from topicap.data.images import open_image
from topicap.features.backbones import Backbone
from topicap.features.detector.environment import find_python
from topicap.features.detector.regions import RegionExtractor
from topicap.features.extractor import Extractor, GridExtractor
from topicap.features.settings import DETECTRON2, IMPORTED, PRETRAINED, USER_CLASS, FeatureSettings, source_of
from topicap.features.store import Features
from topicap.inference.arrays import features_from_array, image_from_array, needs_features, to_numpy
from topicap.inference.candidate import Candidate
from topicap.inference.captioner import Captioner
from topicap.inference.explanations import (
    AttentionMap,
    RankedCaption,
    Ranker,
    Topic,
    attention_map,
    top_topics,
    topic_probabilities,
)
from topicap.inference.model_folder import RANKING_WEIGHTS, backbone_folder, check_weights
from topicap.inference.settings import PLAIN, SearchSettings, Steering
from topicap.io.base_model import pin_revision
from topicap.io.digests import digest
from topicap.io.errors import InputError
from topicap.io.files import read_record
from topicap.io.settings import MAX_SMALL_COUNT
from topicap.models.decoder import Sizes, build_decoder
from topicap.models.settings import model_settings
from topicap.models.vlm.base import VisionEncoder, load_subwords, open_family
from topicap.runtime.devices import computing_in, inference_precision
from topicap.runtime.prefetch import prefetch
from topicap.runtime.user_code import Code, import_class, user_errors
from topicap.text.endings import Endings

MAX_BATCH_IMAGES = 16
MAX_BATCH_BEAMS = 80  # a wide beam makes the batch smaller
PRETRAINED_TOKENS = 200  # the length limit of a pretrained model that was not tuned
Photo = str | PathLike[str] | Image.Image
Array = np.ndarray | torch.Tensor
OneImage = Photo | Array | Mapping[str, Array]


class Captioned(NamedTuple):
    """One image's captions, and the features that they were written from."""

    candidates: list[Candidate]  # the best first
    features: Features

    @property
    def caption(self) -> str:
        return self.candidates[0].caption


@dataclass(frozen=True, repr=False)
class PhotoCaptioner:
    """A loaded model. Its public methods are `caption`, `candidates`, `attention`, `topics` and `rank`.

    An image is a path, a Pillow image, or an array or tensor of pixels. A model that was trained on imported
    features takes an array of features [regions, width] instead. Bad input raises `topicap.InputError`.
    """

    captioner: Captioner
    extractors: Sequence[Extractor]  # one for each backbone; none for imported features
    device: torch.device
    beam: int
    search: SearchSettings
    identity: str  # a digest of all that decides its captions, including the source of any user's classes
    folder: Path | None = None  # None for a pretrained model that was not tuned

    @classmethod
    def open(cls, folder: Path, device: torch.device, code: Code) -> "PhotoCaptioner":
        """Load a folder from `results/models/`. `code` says where users' classes may be imported from."""
        if not (folder / "row.json").is_file():
            raise InputError(
                f"{folder} is not a model's folder, such as results/models/updown-xe: it has no row.json."
            )
        row = read_record(folder, "row")
        check_weights(folder, row)
        captioner = Captioner.load(folder, device, code)
        origins, extractors = captioner.origins, []
        if all(origin["backbone"] != IMPORTED for origin in origins):
            extractors = [
                _extractor(backbone_folder(folder, n), origin, device, code)
                for n, origin in enumerate(origins)
            ]
        elif len(origins) > 1:
            raise InputError(
                f"{folder} is an ensemble that reads imported features together with other features, which "
                "one photograph or array cannot supply. Load its members separately."
            )
        search = SearchSettings(**row.get("search", {}))
        identity = _identity(row, captioner, code)
        return cls(captioner, extractors, device, int(row["beam"]), search, identity, folder.absolute())

    @classmethod
    def pretrained(cls, name: str, device: torch.device) -> "PhotoCaptioner":
        """Load a pretrained vision-language model as published, by its name on the hub or its folder."""
        open_family(pin_revision(name, with_weights=False))  # refuse a wrong model before its download
        base = pin_revision(name)
        width = open_family(base).token_width
        settings = FeatureSettings(backbone=f"{PRETRAINED}:{name}")
        precision = inference_precision("auto", device)
        extractor = GridExtractor(VisionEncoder(base), settings, device, precision=precision, int8=True)
        tokenizer = load_subwords(base)
        model = model_settings({"decoder": "pretrained", "attention": "none"})
        decoder = build_decoder(model, Sizes(len(tokenizer), width, width, base=base)).to(device)
        origin = extractor.origin(digest(base))
        captioner = Captioner(decoder, tokenizer, origin, PRETRAINED_TOKENS, endings=Endings())
        return cls(captioner, [extractor], device, 1, PLAIN, digest([base, PRETRAINED_TOKENS]))

    @overload
    def caption(self, images: Photo, beam: int | None = None, **search: Any) -> str: ...
    @overload
    def caption(self, images: Array | Mapping[str, Array], beam: int | None = None, **search: Any) -> Any: ...
    @overload
    def caption(self, images: Iterable[OneImage], beam: int | None = None, **search: Any) -> list[str]: ...
    def caption(self, images: Any, beam: int | None = None, **search: Any) -> str | list[str]:
        """Return the caption of one image, or a list of captions for a list or a 4-D batch of images.

        `beam` and search options such as `length_penalty` default to those that the model was exported with.
        `start_with` and `max_words` steer the caption. A pretrained model also takes a `prompt`, and
        `context`: a dict of known facts, or a list with a dict for each image.
        """
        if _is_one_image(images):
            return self.caption([images], beam, **search)[0]
        return [found.caption for found in self._caption_all(images, 1, beam, search)]

    @overload
    def candidates(
        self, images: Photo, count: int = 1, beam: int | None = None, **search: Any
    ) -> list[Candidate]: ...
    @overload
    def candidates(
        self, images: Array | Mapping[str, Array], count: int = 1, beam: int | None = None, **search: Any
    ) -> Any: ...
    @overload
    def candidates(
        self, images: Iterable[OneImage], count: int = 1, beam: int | None = None, **search: Any
    ) -> list[list[Candidate]]: ...
    def candidates(
        self, images: Any, count: int = 1, beam: int | None = None, **search: Any
    ) -> list[Candidate] | list[list[Candidate]]:
        """Like `caption`, but return up to `count` candidates for each image, the best first.

        Each candidate has a `caption`, a `probability`, a `confidence` and a `flaw`: "loop", "cut" or "".
        """
        if _is_one_image(images):
            return self.candidates([images], count, beam, **search)[0]
        return [found.candidates for found in self._caption_all(images, count, beam, search)]

    def attention(self, image: OneImage) -> AttentionMap:
        """Caption one image, and return the attention over its regions for each word of that caption."""
        given, size = self._convert_one(image, "attention"), None
        if not isinstance(given, Features):
            given = open_image(given)
            size = given.size
        found = self._caption_one(given)
        with user_errors():
            return attention_map(self.captioner, found.features, found.caption, size)

    def topics(self, image: OneImage, count: int = 3) -> list[Topic]:
        """Return the `count` most likely topics of one image, each with its probability and its words.

        A guided model's topics are its classifier's predictions. With CLTA, they are the topics that the
        attention used, averaged over the model's caption.
        """
        if count < 1:
            raise InputError(f"The count is {count}, and should be at least 1.")
        found = self._caption_one(self._convert_one(image, "topics"))
        with user_errors():
            probabilities = topic_probabilities(self.captioner, found.features, found.caption)
        assert self.folder  # only a model that was trained here can have topics
        return top_topics(self.folder, probabilities, count)

    def rank(self, image: OneImage, captions: Iterable[str]) -> list[RankedCaption]:
        """Return the captions with their order-embedding scores for one image, the best match first."""
        texts = [captions] if isinstance(captions, str) else list(captions)
        for text in texts:
            if not isinstance(text, str):
                raise InputError(f"Each caption must be a string, and one is {text!r}.")
        ranker = self._ranker
        prepared = self._prepare(self._convert_one(image, "rank"))
        if isinstance(prepared, InputError):
            raise prepared
        with user_errors():
            return ranker(self._extract([prepared])[0], texts)

    @cached_property
    def _ranker(self) -> Ranker:
        return Ranker(self.folder, self.captioner)

    def each(
        self,
        images: Sequence[Path | Image.Image | Features],
        beam: int | None,
        count: int = 1,
        facts: Sequence[str] = (),
        **options: Any,
    ) -> Iterator[Captioned | InputError]:
        """Yield each image's captions in order. For an unreadable image, yield the error and go on.

        `facts` has the text of each image's known facts, if there are any.
        """
        for what, number in {"beam": beam, "count": count}.items():
            if number is not None and not 1 <= number <= MAX_SMALL_COUNT:
                raise InputError(f"The {what} is {number}, and should be from 1 to {MAX_SMALL_COUNT:,}.")
        (search, steering), beam = self._options(options), beam or self.beam
        known = iter(facts or [""] * len(images))
        limits = [extractor.max_batch_size or MAX_BATCH_IMAGES for extractor in self.extractors]
        size = max(1, min(MAX_BATCH_IMAGES, MAX_BATCH_BEAMS // max(beam, count), *limits))

        def prepare_batch(first: int) -> list[list[Any] | InputError]:
            return [self._prepare(image) for image in images[first : first + size]]

        for batch in prefetch(prepare_batch, range(0, len(images), size), ahead=1):
            readable = [image for image in batch if not isinstance(image, InputError)]
            own = [
                text for image, text in zip(batch, known, strict=False) if not isinstance(image, InputError)
            ]
            captioned = iter(
                self._caption_batch(readable, own, beam, search, steering, count) if readable else []
            )
            for image in batch:
                yield image if isinstance(image, InputError) else next(captioned)

    def _caption_all(
        self, images: Iterable[OneImage], count: int, beam: int | None, search: dict[str, Any]
    ) -> list[Captioned]:
        """Return every image's captions, or raise the error of the first image that cannot be read."""
        converted = list(map(self._convert, images))
        facts = self._facts(search.pop("context", None), len(converted))
        return list(map(_or_raise, self.each(converted, beam, count, facts, **search)))

    def _facts(self, context: Any, images: int) -> list[str]:
        """Return each image's facts as text, given one dict for all of them or a list of dicts."""
        if context is None:
            return []
        each = list(context) if isinstance(context, list | tuple) else [context] * images
        if len(each) != images or not all(isinstance(values, Mapping) for values in each):
            raise InputError("`context` should be a dict such as {'name': 'Zing'}, or one for each image.")
        columns, facts = self.captioner.context_columns, []
        for values in each:
            given = {column_key(name): value for name, value in values.items()}
            if columns and not given.keys() >= set(columns):
                raise InputError(f"`context` should have the keys {', '.join(columns)}, as in training.")
            facts.append(facts_text({name: given[name] for name in columns or given}, "`context`"))
        return facts

    def _caption_one(self, image: Path | Image.Image | Features) -> Captioned:
        (found,) = self.each([image], None)
        return _or_raise(found)

    def _convert_one(self, image: OneImage, method: str) -> Path | Image.Image | Features:
        if not _is_one_image(image):
            raise InputError(
                f"`{method}` takes one image, and not a list or a batch. Call it for each image."
            )
        return self._convert(image)

    def _convert(self, image: OneImage) -> Path | Image.Image | Features:
        """Convert what the user passed for one image into a type that `each` takes."""
        width = self.captioner.decoder.sizes.region
        if not self.extractors:
            return features_from_array(image, width)
        if isinstance(image, Image.Image):
            return image
        if isinstance(image, str | PathLike):
            return Path(image)
        if not isinstance(image, np.ndarray | torch.Tensor):
            raise InputError(
                f"An image must be a path, a Pillow image, an array or a tensor, not {type(image).__name__}."
            )
        pixels = to_numpy(image)
        if pixels.ndim == 2 and pixels.shape[1] == width and pixels.dtype.kind == "f":
            raise InputError(
                f"An array of floats with shape {list(pixels.shape)} looks like features, but this model "
                "makes its own features from a photograph. For a grey picture, add an axis for its channel."
            )
        return image_from_array(image)

    def _prepare(self, image: Path | Image.Image | Features) -> list[Any] | InputError:
        """Return the image as each extractor's input, or the error if it cannot be read."""
        if isinstance(image, Features):
            return [image]
        if not self.extractors:
            raise InputError(needs_features(self.captioner.decoder.sizes.region))
        prepared = [extractor.try_to_read(image) for extractor in self.extractors]
        return next((error for error in prepared if isinstance(error, InputError)), prepared)

    def _extract(self, prepared: Sequence[list[Any]]) -> list[Features]:
        """Run the backbones on a batch of prepared images, and return each image's features."""
        if not self.extractors:
            return [features for (features,) in prepared]
        by_extractor = [
            extractor([inputs[n] for inputs in prepared]) for n, extractor in enumerate(self.extractors)
        ]
        return [replace(first, others=tuple(others)) for first, *others in zip(*by_extractor, strict=True)]

    def _caption_batch(
        self,
        prepared: Sequence[list[Any]],
        facts: Sequence[str],
        beam: int,
        search: SearchSettings,
        steering: Steering,
        count: int,
    ) -> list[Captioned]:
        seeds = [_image_seed(inputs[0]) for inputs in prepared] if search.samples else None
        # Use the workflow's precision, so that a photograph gets the same caption here as it did there.
        precision = inference_precision(self.captioner.origin.get("precision", "fp32"), self.device)
        with user_errors():
            pairs = zip(self._extract(prepared), facts, strict=True)
            features = [self.captioner.with_prompt(own, text, steering.prompt) for own, text in pairs]
            with computing_in(precision, self.device):
                candidates = self.captioner.candidates(features, beam, search, count, seeds, steering)
        return list(map(Captioned, candidates, features))

    def _options(self, options: dict[str, Any]) -> tuple[SearchSettings, Steering]:
        """Return the model's search settings with the user's options applied, and the user's steering."""
        steering = {key: value for key, value in options.items() if key in Steering.model_fields}
        search = {key: value for key, value in options.items() if key not in steering}
        try:
            return SearchSettings(**self.search.model_dump() | search), Steering(**steering)
        except ValidationError as error:
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            if first["type"] == "extra_forbidden":
                names = [*SearchSettings.model_fields, *Steering.model_fields, "context"]
                cause = f"there is no such option. The options are {', '.join(names)}"
            elif first["type"] == "string_pattern_mismatch":
                cause = "it is empty"
            option = "".join(f"{key}: " for key in first["loc"])
            raise InputError(f"The search cannot be used: {option}{cause}.") from None


def _is_one_image(given: Any) -> bool:
    """Return whether the user passed a single image, and not a list or a batch of images."""
    if isinstance(given, np.ndarray | torch.Tensor):
        is_list_of_paths = isinstance(given, np.ndarray) and given.ndim == 1 and given.dtype.kind in "OU"
        return given.ndim != 4 and not is_list_of_paths
    return isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable)


def _or_raise(found: Captioned | InputError) -> Captioned:
    if isinstance(found, InputError):
        raise found
    return found


def _identity(row: dict[str, Any], captioner: Captioner, code: Code) -> str:
    """Return a digest that changes with the weights and the user's code that produce the captions."""
    row = {key: value for key, value in row.items() if key != RANKING_WEIGHTS}
    sources = captioner.code_digests
    for origin in captioner.origins:
        if source_of(origin["backbone"]) == USER_CLASS:
            sources[origin["backbone"]] = import_class(origin["backbone"], Backbone, code).digest
    return digest([row, sources]) if sources else digest(row)


def _image_seed(prepared: np.ndarray | tuple[np.ndarray, ...] | Features) -> int:
    """Derive a sampling seed from an image's content, so that its place in a list does not matter."""
    if isinstance(prepared, Features):
        return zlib.crc32(prepared.regions.tobytes())
    pixels = prepared[0] if isinstance(prepared, tuple) else prepared  # a detector adds the image's scale
    return zlib.crc32(pixels.tobytes())


def _extractor(backbone: Path, origin: dict[str, Any], device: torch.device, code: Code) -> Extractor:
    """Rebuild the extractor that `origin` describes, with the weights in the folder `backbone`."""
    not_settings = ("identity", "precision", "int8", "base")
    own = {key: value for key, value in origin.items() if key not in not_settings}
    if own["backbone"].startswith(f"{DETECTRON2}:"):
        return RegionExtractor(backbone, FeatureSettings(**own), device, find_python())
    preprocessing = own.pop("preprocessing")
    settings = FeatureSettings(
        **own, image_size=preprocessing["size"], crop=bool(preprocessing["crop_share"])
    )
    precision = inference_precision(origin.get("precision", "fp32"), device)
    return GridExtractor(backbone, settings, device, code, precision, origin.get("int8", False))
