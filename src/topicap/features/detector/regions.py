"""The extractor of bottom-up features, which chooses an image's regions as Anderson et al. do."""

import logging
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.numpy import load_file

from topicap.features.detector.environment import GPU_ADVICE, VARIABLE, DetectorProcess
from topicap.features.extractor import Extractor
from topicap.features.settings import DESCRIPTION, DETECTORS, FORMAT, WEIGHTS, FeatureSettings
from topicap.features.store import Features
from topicap.io.errors import InputError, some_of
from topicap.io.files import read_stored_json

log = logging.getLogger(__name__)
NMS_THRESHOLD = 0.3
CONFIDENCE_THRESHOLD = 0.2
MIN_BOX_SIDE = 16  # in pixels of the original image; Anderson's proposal layer drops smaller boxes
CHECKED_IMAGES = 8  # the most images that `check_trained` looks at


class Resized(NamedTuple):
    pixels: np.ndarray  # RGB, [height, width, 3]
    to_original: np.ndarray  # the four factors that scale a box back to the original image
    min_side: float  # Proposals no larger than this are dropped.


class Proposals(NamedTuple):
    boxes: np.ndarray  # [N, 4], in pixels of the original image
    features: np.ndarray  # [N, 2048]
    scores: np.ndarray  # [N, C], with 0 where a box is suppressed in a class


class RegionExtractor(Extractor[Resized]):
    """Runs a detector in its own process, and keeps each image's most confident regions."""

    max_batch_size = 1  # Padding images to a common size would change their features.

    def __init__(
        self,
        backbone: Path,
        settings: FeatureSettings,
        device: torch.device,
        python: Path,
        require_gpu: bool = False,
    ) -> None:
        """Start the detector that `fetch_detector` saved in the folder `backbone`, in this Python.

        If `device` is a GPU that this Python cannot use, that is an error with `require_gpu`, or a warning.
        """
        self.settings = settings
        self.spec = DETECTORS[settings.network]
        self.short_side = settings.short_side or self.spec.short_side
        self.long_side = self.short_side * self.spec.long_side / self.spec.short_side
        description = read_stored_json(backbone / DESCRIPTION, FORMAT)
        # A folder from topicap 0.1.0 lacks this key, and goes on giving the features that its models know.
        self.follows_caffe = description.get("follows_caffe", False)
        self.detector = DetectorProcess(
            python,
            name=settings.network,
            untrained=description["untrained"],
            load_anchors=self.follows_caffe,
            proposals=settings.proposals,
            threads=torch.get_num_threads(),
            cuda=device.type == "cuda",
        )
        status = self.detector.ask(load_file(backbone / WEIGHTS))
        if mismatched := status["mismatched"].tolist():
            raise InputError(f"{backbone / WEIGHTS} does not fit this detectron2: {some_of(mismatched)}")
        if device.type == "cuda" and not status["on_gpu"]:
            if require_gpu:
                raise InputError(f"This job has a GPU, but the torch in {python} finds none. {GPU_ADVICE}")
            log.warning(
                f"The torch in {python} finds no GPU, so the detector runs on the CPU. "
                f"For more speed, set {VARIABLE} to the Python of a CUDA build."
            )

    def prepare(self, image: Image.Image) -> Resized:
        scale = min(self.short_side / min(image.size), self.long_side / max(image.size))
        width, height = (max(1, int(side * scale + 0.5)) for side in image.size)
        to_original = np.array([image.width / width, image.height / height] * 2, np.float32)
        if not self.follows_caffe:
            return Resized(
                np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)), to_original, 0
            )

        # Anderson resizes in floating point and without antialiasing, which Pillow cannot do.
        pixels = torch.from_numpy(np.asarray(image, np.float32)).permute(2, 0, 1)
        pixels = F.interpolate(pixels[None], (height, width), mode="bilinear")[0].permute(1, 2, 0)
        # Caffe measures a box's side as x2 - x1 + 1. The cap leaves a very small image some proposals.
        min_side = min(MIN_BOX_SIDE * scale - 1, min(width, height) / 8)
        return Resized(pixels.numpy(), to_original, max(min_side, 0))

    def __call__(self, images: Sequence[Resized]) -> list[Features]:
        return [self._regions(image) for image in images]

    def _regions(self, image: Resized) -> Features:
        proposals, settings = self._propose(image), self.settings
        chosen = select_regions(proposals.scores, settings.min_regions, settings.max_regions)
        try:
            return Features.of_regions(proposals.features[chosen], proposals.boxes[chosen])
        except ValueError as error:
            raise InputError(f"The output of {settings.backbone} {error}.") from error

    def _propose(self, image: Resized) -> Proposals:
        found = self.detector.ask({"pixels": image.pixels, "min_side": np.array(image.min_side)})
        if not len(found["boxes"]):
            raise InputError(
                f"{self.settings.backbone} proposes no region at all, so its weights must be wrong."
            )
        boxes = found["boxes"] * image.to_original
        # In Caffe a box includes its last row and column of pixels, which changes the overlaps slightly.
        extents = boxes + np.array([0, 0, 1, 1], np.float32) if self.follows_caffe else found["boxes"]
        return Proposals(boxes, found["features"], suppress_overlaps(extents, found["scores"]))

    def check_trained(self, files: Iterable[Path]) -> None:
        """Raise `InputError` unless the detector finds objects in the first images, as a trained one would.

        Random or wrongly loaded weights give either no confident box, or the same few classes everywhere.
        The check ends as soon as enough objects have been found, which usually takes one or two images.
        """
        readable = (image for image in map(self.try_to_read, files) if not isinstance(image, InputError))
        classes: list[int] = []  # of each confident box
        images = 0
        for image in islice(readable, CHECKED_IMAGES):
            images += 1
            scores = self._propose(image).scores
            classes += scores[scores.max(1) >= CONFIDENCE_THRESHOLD].argmax(1).tolist()
            if len(classes) >= self.spec.min_boxes and len(set(classes)) >= self.spec.min_classes:
                return
        if images:  # Unreadable images are reported after the extraction.
            raise InputError(
                f"The weights of {self.settings.backbone} look untrained. In the first {images} images it "
                f"found {len(classes)} boxes with a score of {CONFIDENCE_THRESHOLD} or more, in "
                f"{len(set(classes))} classes. A trained detector finds at least {self.spec.min_boxes}, in "
                f"{self.spec.min_classes} or more. Check `weights` under `features` in the config. If these "
                "are stand-in weights, or your images hold no everyday objects, set `check_weights: false`."
            )

    def describe(self) -> dict[str, Any]:
        return self.settings.model_dump(include={"min_regions", "max_regions", "proposals", "short_side"})


def select_regions(scores: np.ndarray, min_regions: int, max_regions: int) -> np.ndarray:
    """Return the indices of the boxes to keep, the most confident first.

    `scores` [N, C] comes from `suppress_overlaps`, and a box's confidence is its best score. All boxes that
    reach the confidence threshold are kept, but at least `min_regions` and at most `max_regions`.
    """
    confidence = scores.max(1)
    count = np.clip((confidence >= CONFIDENCE_THRESHOLD).sum(), min_regions, max_regions)
    return np.argsort(-confidence, kind="stable")[:count]


def suppress_overlaps(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Run non-maximum suppression in each class, and return `scores` [N, C] with the suppressed ones at 0.

    All classes have the same boxes [N, 4], so their overlaps are computed once and the classes run together.
    """
    overlapping = _intersection_over_union(boxes) > NMS_THRESHOLD
    np.fill_diagonal(overlapping, False)
    classes = np.arange(scores.shape[1])
    kept = np.ones(scores.shape[::-1], bool)  # [C, N]
    for next_best in np.argsort(-scores, axis=0, kind="stable"):  # one box for each class
        is_kept = kept[classes, next_best]
        kept[is_kept] &= ~overlapping[next_best[is_kept]]
    return np.where(kept.T, scores, 0)


def _intersection_over_union(boxes: np.ndarray) -> np.ndarray:
    """Return the IoU of every pair of boxes, of shape [N, N]."""
    sides = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(boxes[:, None, :2], boxes[:, :2])
    intersections = sides.clip(0).prod(2)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    return intersections / np.maximum(areas[:, None] + areas - intersections, 1e-9)
