"""The names that a config can choose from. Classes are named, not imported, so checking needs no torch."""

from importlib import import_module
from typing import Any, NamedTuple

DECODERS = {
    "updown": "topicap.models.updown:UpDown",
    "aoanet": "topicap.models.aoanet:AoANet",
    "guided": "topicap.models.guided:GuidedDecoder",
}

ATTENTIONS = {
    "additive": "topicap.models.attention:AdditiveAttention",
    "multi-head": "topicap.models.attention:MultiHeadAttention",
    "clta": "topicap.models.clta:CLTA",
    "multi-head-clta": "topicap.models.clta:MultiHeadCLTA",
}
TOPIC_ATTENTIONS = ("clta", "multi-head-clta")  # those that are trained towards an LDA prior

# The optional model settings that each reads. Changing another retrains nothing. One that is not listed is
# taken to read them all.
READS = {
    "updown": (),
    "aoanet": ("heads", "refiner_layers"),
    "guided": ("order_embeddings", "mlp_width", "mu"),
    "additive": ("attention_width",),
    "multi-head": ("heads",),
    "clta": ("topics", "normalize"),
    "multi-head-clta": ("heads", "topics", "normalize"),
    "none": (),
}

TORCHVISION_BACKBONES = (
    *(f"resnet{depth}" for depth in (18, 34, 50, 101, 152)),
    *("resnext50_32x4d", "resnext101_32x8d", "resnext101_64x4d", "wide_resnet50_2", "wide_resnet101_2"),
    *(f"vgg{depth}{norm}" for depth in (11, 13, 16, 19) for norm in ("", "_bn")),
)

DETECTRON2, IMPORTED = "detectron2", "imported"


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


def resolve(target: str) -> Any:
    """Import what `module:name` names."""
    module, _, name = target.partition(":")
    return getattr(import_module(module), name)
