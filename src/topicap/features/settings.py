"""The settings of features, and the backbones and detectors that they name. Nothing here imports torch."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from topicap.io.errors import TYPO_SIMILARITY, closest_name, one_of
from topicap.io.settings import Count, Location, Section, SmallCount, Width
from topicap.runtime.user_code import is_class_name

# The folder of a fetched backbone or detector holds these two files.
DESCRIPTION, WEIGHTS = "backbone.json", "model.safetensors"
FORMAT = 1  # the version of the description's format

TORCHVISION_BACKBONES = (
    *(f"resnet{depth}" for depth in (18, 34, 50, 101, 152)),
    *("resnext50_32x4d", "resnext101_32x8d", "resnext101_64x4d", "wide_resnet50_2", "wide_resnet101_2"),
    *(f"vgg{depth}{norm}" for depth in (11, 13, 16, 19) for norm in ("", "_bn")),
)
DETECTRON2, IMPORTED, PRETRAINED, USER_CLASS = "detectron2", "imported", "pretrained", "class"
SOURCES = ("torchvision", "huggingface", "builtin", PRETRAINED, DETECTRON2, IMPORTED)


def source_of(backbone: str) -> str:
    """Return where a backbone comes from: "torchvision" for `torchvision:vgg19`, "class" for `mine:Net`."""
    source = backbone.partition(":")[0]
    return source if source in SOURCES else USER_CLASS


class Checkpoint(NamedTuple):
    """A published file of a detector's weights."""

    url: str
    checksum: str  # in the form that `has_checksum` takes, or empty if none is published

    @property
    def file(self) -> str:
        return self.url.rpartition("/")[2]


class Detector(NamedTuple):
    """What topicap knows about a published detector."""

    checkpoints: tuple[Checkpoint, ...]  # in the order in which they are tried
    short_side: int  # Images are scaled to this shorter side ...
    long_side: int  # ... unless their longer side would then exceed this.
    follows_caffe: bool  # whether images, anchors and boxes are treated as in Anderson's Caffe code
    min_boxes: int  # A trained detector finds at least this many confident boxes in a few images ...
    min_classes: int  # ... of at least this many classes.
    trained_on: str  # the images of COCO that it has seen, for messages
    holds_out_karpathy: bool  # whether its training left out Karpathy's validation and test images


DETECTORS = {
    "visual-genome": Detector(
        checkpoints=(
            Checkpoint(  # LXMERT's port, a torch state dict
                "https://s3.amazonaws.com/models.huggingface.co/bert/unc-nlp/frcnn-vg-finetuned/pytorch_model.bin",
                "sha256:d3bf8ad74828a244a95d85e17a842cc0ac75419a53e4e81ee68386f192bb24c5",
            ),
            # airsplay's pickle, for which no checksum is published.
            Checkpoint("http://nlp.cs.unc.edu/models/faster_rcnn_from_caffe_attr.pkl", ""),
        ),
        short_side=600,
        long_side=1000,
        follows_caffe=True,
        min_boxes=24,
        min_classes=5,
        trained_on="46,944 of the images in Karpathy's training split of COCO",
        holds_out_karpathy=True,
    ),
    "coco-r101-c4": Detector(
        checkpoints=(
            Checkpoint(
                "https://dl.fbaipublicfiles.com/detectron2/COCO-Detection/faster_rcnn_R_101_C4_3x/138204752/"
                "model_final_298dad.pkl",
                "md5:298dad",  # The model zoo publishes only these first digits, in the file's name.
            ),
        ),
        short_side=800,
        long_side=1333,
        follows_caffe=False,
        min_boxes=4,
        min_classes=1,
        trained_on="COCO's train2017, which holds 4,407 of Karpathy's 5,000 test images",
        holds_out_karpathy=False,
    ),
}


def _is_misspelt(source: str, name: str) -> bool:
    """Return whether this is a typo like `torchvison:resnet50`, which would pass for a user's class."""
    return name in TORCHVISION_BACKBONES and bool(closest_name(source, SOURCES, TYPO_SIMILARITY))


class FeatureSettings(Section):
    """One entry under `features` in the config. `config/config.yaml` explains each key."""

    backbone: str
    weights: str = "pretrained"
    image_size: Annotated[Count, Field(ge=32, le=4_096)] = 224
    crop: bool = True
    grid: SmallCount = 7
    min_regions: Count = 36
    max_regions: Count = 36
    proposals: Width = 300
    short_side: Annotated[Count, Field(ge=32, le=4_096)] | None = None
    check_weights: bool = True
    allow_seen_images: bool = False
    files: Location | None = None
    ids: Literal["auto", "name", "imgid"] = "auto"

    @field_validator("backbone")
    @classmethod
    def _check_backbone(cls, backbone: str) -> str:
        source, _, name = backbone.partition(":")
        if source in ("huggingface", PRETRAINED) and name:
            return backbone
        if is_class_name(backbone) and source not in SOURCES and not _is_misspelt(source, name):
            return backbone
        known = [f"torchvision:{name}" for name in TORCHVISION_BACKBONES]
        known += [*(f"{DETECTRON2}:{name}" for name in DETECTORS), "builtin:histograms", IMPORTED]
        return one_of([*known, f"huggingface:{name or source}"])(backbone)

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if (self.source == IMPORTED) != (self.files is not None):
            raise ValueError(f"`files` and `backbone: {IMPORTED}` go together")
        if self.source == PRETRAINED and self.weights not in ("pretrained", "untrained"):
            raise ValueError(f"a local model is named in the backbone, as `{PRETRAINED}:{self.weights}`")
        if self.source == DETECTRON2 and not self.min_regions <= self.max_regions <= self.proposals:
            raise ValueError("should have min_regions ≤ max_regions ≤ proposals")
        return self

    @property
    def source(self) -> str:
        """The part of the backbone's name before the colon, or "class" for a user's class."""
        return source_of(self.backbone)

    @property
    def network(self) -> str:
        """The part of the backbone's name after the colon."""
        return self.backbone.partition(":")[2]

    @property
    def is_trained_on_the_web(self) -> bool:
        """Whether the backbone is SigLIP or CLIP, whose web training data may include any test image."""
        if self.source != "huggingface" or self.weights == "untrained":
            return False
        return any(name in self.network.lower() for name in ("siglip", "clip"))

    def detector_has_seen_test_images(self, dataset_name: str, split_name: str) -> bool:
        """Return whether this is a detector whose training images overlap the split's test images."""
        if self.source != DETECTRON2 or self.weights == "untrained" or dataset_name != "coco":
            return False
        return not (DETECTORS[self.network].holds_out_karpathy and split_name.startswith("karpathy"))

    def as_read(self) -> Self:
        """Return a copy in which the keys that do not affect this source's features have their defaults.

        This keeps such keys out of the hashes, so changing `grid` does not rerun a detector.
        """
        keys_by_source = {
            IMPORTED: {"files", "ids"},
            PRETRAINED: {"weights"},
            DETECTRON2: {"weights", "min_regions", "max_regions", "proposals", "short_side", "check_weights"},
        }
        return self.only(keys_by_source.get(self.source, {"weights", "image_size", "crop", "grid"}))
