"""The settings of features, and the backbones and detectors that they can name."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from topicap.io.hints import CLOSE, nearest, one_of
from topicap.io.settings import Count, Few, Location, Section, Width
from topicap.runtime.user_code import is_class_name

TORCHVISION_BACKBONES = (
    *(f"resnet{depth}" for depth in (18, 34, 50, 101, 152)),
    *("resnext50_32x4d", "resnext101_32x8d", "resnext101_64x4d", "wide_resnet50_2", "wide_resnet101_2"),
    *(f"vgg{depth}{norm}" for depth in (11, 13, 16, 19) for norm in ("", "_bn")),
)
DETECTRON2, IMPORTED, PRETRAINED, USER_CLASS = "detectron2", "imported", "pretrained", "class"
SOURCES = ("torchvision", "huggingface", "builtin", PRETRAINED, DETECTRON2, IMPORTED)


def source_of(backbone: str) -> str:
    source = backbone.partition(":")[0]
    return source if source in SOURCES else USER_CLASS


class Detector(NamedTuple):
    url: str
    md5_start: str  # the model zoo puts it in a file's name; empty where none is published
    short_side: int
    long_side: int
    note: str = ""  # for the tables

    @property
    def file(self) -> str:
        return self.url.rpartition("/")[2]


DETECTORS = {
    "coco-r101-c4": Detector(
        "https://dl.fbaipublicfiles.com/detectron2/COCO-Detection/faster_rcnn_R_101_C4_3x/138204752/"
        "model_final_298dad.pkl",
        "298dad",
        800,
        1333,
        "the detector was trained on COCO train2017, so it has seen Karpathy test images",
    ),
    "visual-genome": Detector(
        "https://nlp1.cs.unc.edu/models/faster_rcnn_from_caffe_attr.pkl", "", 600, 1000
    ),
}


def _is_misspelt(source: str, name: str) -> bool:
    """As in `torchvison:resnet50`, which would otherwise be taken for a user's class."""
    return name in TORCHVISION_BACKBONES and bool(nearest(source, SOURCES, CLOSE))


class FeatureSettings(Section):
    backbone: str
    weights: str = "pretrained"
    image_size: Annotated[Count, Field(ge=32, le=4_096)] = 224
    crop: bool = True
    grid: Few = 7
    min_regions: Count = 36
    max_regions: Count = 36
    proposals: Width = 300
    short_side: Annotated[Count, Field(ge=32, le=4_096)] | None = None
    files: Location | None = None
    ids: Literal["auto", "name", "imgid"] = "auto"

    @field_validator("backbone")
    @classmethod
    def _names_its_source(cls, backbone: str) -> str:
        source, _, name = backbone.partition(":")
        if (source in ("huggingface", PRETRAINED) and name) or (
            is_class_name(backbone) and source not in SOURCES and not _is_misspelt(source, name)
        ):
            return backbone
        known = [f"torchvision:{name}" for name in TORCHVISION_BACKBONES]
        known += [*(f"{DETECTRON2}:{name}" for name in DETECTORS), "builtin:histograms", IMPORTED]
        return one_of([*known, f"huggingface:{name or source}"])(backbone)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if (self.source == IMPORTED) != (self.files is not None):
            raise ValueError(f"`files` and `backbone: {IMPORTED}` go together")
        if self.source == PRETRAINED and self.weights not in ("pretrained", "untrained"):
            raise ValueError(f"a local model is named in the backbone, as `{PRETRAINED}:{self.weights}`")
        if self.source == DETECTRON2 and not self.min_regions <= self.max_regions <= self.proposals:
            raise ValueError("should have min_regions ≤ max_regions ≤ proposals")
        return self

    @property
    def source(self) -> str:
        return source_of(self.backbone)

    @property
    def network(self) -> str:
        return self.backbone.partition(":")[2]

    @property
    def is_trained_on_the_web(self) -> bool:
        """SigLIP and CLIP learned from pictures with their captions."""
        is_tower = self.source == "huggingface" and any(
            name in self.network.lower() for name in ("siglip", "clip")
        )
        return is_tower and self.weights != "untrained"

    def as_read(self) -> Self:
        read = {
            IMPORTED: {"files", "ids"},
            PRETRAINED: {"weights"},
            DETECTRON2: {"weights", "min_regions", "max_regions", "proposals", "short_side"},
        }
        return self.only(read.get(self.source, {"weights", "image_size", "crop", "grid"}))
