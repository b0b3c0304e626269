"""Time feature extraction. Random weights are used where the real ones have not been downloaded yet."""

from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import nn
from torchvision import models

from topicap.estimate.timing import Timer
from topicap.features.backbones import fetch_backbone
from topicap.features.extractor import GridExtractor
from topicap.features.importers import sample_features
from topicap.features.settings import DETECTORS, DETECTRON2, FeatureSettings
from topicap.features.store import Features
from topicap.io.base_model import Base
from topicap.io.digests import file_stats
from topicap.io.errors import InputError
from topicap.pipeline.stages.backbone import BackboneStage
from topicap.pipeline.stages.imported import ImportedStage
from topicap.pipeline.stores import ExtractionStage, StoreStage
from topicap.runtime.devices import inference_precision
from topicap.runtime.prefetch import prefetch
from topicap.runtime.user_code import PROJECT

DETECTOR_WIDTH = 2_048
CPU_IMAGES, CPU_PROPOSALS = 8, 20  # On a CPU, larger batches take the same time per item.


class Extraction(NamedTuple):
    """The measured cost of extracting one image, and an example of the result."""

    seconds: float  # for each image
    features: Features  # of one image
    weight_bytes: int
    base: Base | None = None  # of a pretrained model's vision encoder


def time_extraction(timer: Timer, store: Path) -> Extraction:
    """Return the cost for each image of the run that fills the feature store `store`."""
    stage = timer.plan.stage(store, StoreStage)
    if isinstance(stage, ImportedStage):
        return timer.once(stage.identity, lambda: _imported(stage.path))
    assert isinstance(stage, ExtractionStage)
    if stage.features.source == DETECTRON2:
        return timer.once(stage.identity, lambda: _detector(timer, stage.features))
    return timer.once(stage.identity, lambda: _grid(timer, stage))


def _imported(source: Path) -> Extraction:
    """Take the sampled image with the median number of regions to stand for all."""
    sample = sorted(sample_features(source), key=lambda features: len(features.regions))
    return Extraction(0.0, sample[len(sample) // 2], 0)


def _regions(count: int) -> Features:
    return Features.of_regions(np.random.default_rng(0).random((count, DETECTOR_WIDTH)))


def _grid(timer: Timer, stage: ExtractionStage) -> Extraction:
    """Time a grid backbone. For a Hugging Face model, this downloads its config files but no weights."""
    folder, device = stage.backbone, timer.device
    if not timer.plan.is_finished(folder):
        backbone, folder = timer.plan.stage(folder, BackboneStage), Path(mkdtemp(dir=timer.scratch))
        weights = "untrained" if backbone.weights == "pretrained" else backbone.weights_path
        fetch_backbone(backbone.backbone, weights, folder)
    precision = inference_precision(timer.compute.precision, device)
    extractor = GridExtractor(folder, stage.features, device, PROJECT, precision, timer.compute.allows_int8)
    batch = min(
        timer.compute.batch_images,
        CPU_IMAGES if device.type == "cpu" else 1_000,
        extractor.max_batch_size or 1_000,
    )
    files, blank = (timer.photographs * batch)[:batch], extractor.prepare(Image.new("RGB", (32, 32)))
    found: list[Features] = []

    def step(_: int) -> None:
        read = prefetch(extractor.try_to_read, files, threads=timer.threads, ahead=batch)
        found[:] = extractor([blank if isinstance(image, InputError) else image for image in read])

    seconds = timer.seconds_each(step) / batch
    return Extraction(
        seconds, found[0], sum(size for _, size, _ in file_stats(folder)), extractor.describe().get("base")
    )


@torch.inference_mode()
def _detector(timer: Timer, settings: FeatureSettings) -> Extraction:
    """Time the layers of torchvision's ResNet-101 that take nearly all of the detector's time.

    detectron2 itself is not used, because its environment may not have been built yet.
    """
    known, device = DETECTORS[settings.network], timer.device
    net = models.resnet101(replace_stride_with_dilation=[False, False, settings.network == "visual-genome"])
    for stage in (net.layer2, net.layer3, net.layer4):  # detectron2 takes its stride a layer earlier
        stage[0].conv1.stride, stage[0].conv2.stride = stage[0].conv2.stride, stage[0].conv1.stride
    stem = (net.conv1, net.bn1, net.relu, net.maxpool)
    proposer = nn.Conv2d(1024, 1024, 3, padding=1)
    body = nn.Sequential(*stem, net.layer1, net.layer2, net.layer3, proposer).eval().to(device)
    head = net.layer4.eval().to(device)
    short = settings.short_side or known.short_side
    pixels = torch.rand(1, 3, short, short * 4 // 3, device=device)
    timed = min(settings.proposals, CPU_PROPOSALS) if device.type == "cpu" else settings.proposals
    proposals = torch.rand(timed, 1024, 14, 14, device=device)
    with torch.backends.cudnn.flags(torch.backends.cudnn.enabled, allow_tf32=False):
        seconds = timer.seconds_each(lambda _: body(pixels))
        seconds += timer.seconds_each(lambda _: head(proposals)) * settings.proposals / timed
    weights = sum(4 * weight.numel() for part in (body, head) for weight in part.parameters())
    return Extraction(seconds, _regions((settings.min_regions + settings.max_regions) // 2), weights)
