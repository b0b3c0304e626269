"""The names that a config can choose from. Classes are named, not imported, so checking needs no torch."""

from importlib import import_module
from typing import Any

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


def resolve(target: str) -> Any:
    """Import what `module:name` names."""
    module, _, name = target.partition(":")
    return getattr(import_module(module), name)
