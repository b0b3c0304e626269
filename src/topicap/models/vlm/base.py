"""Loading a pretrained vision-language model, its tokenizer, and its vision encoder as a backbone.

The backbone's features are the image tokens that the model's language part reads. The weights stay in the
Hugging Face cache or in the user's folder, so the folder of such a backbone holds only the model's name.
`fetch`, `load` and `unobtainable` are what `topicap.features` calls for `pretrained:` backbones.
"""

from pathlib import Path

import torch
from torch import Tensor

from topicap.features.backbones import Backbone
from topicap.features.backbones.base import Preprocessing
from topicap.io.base_model import Base, pin_revision
from topicap.io.errors import InputError
from topicap.io.files import read_record, write_record
from topicap.models.vlm.checkpoint import Checkpoint
from topicap.models.vlm.family import Family
from topicap.models.vlm.idefics3 import Idefics3
from topicap.text.tokenizers import Subwords

FAMILIES: dict[str, type[Family]] = {family.model_type: family for family in [Idefics3]}


def open_family(base: Base) -> Family:
    """Read the model's config, and return the family that can build it. This loads no weights."""
    checkpoint = Checkpoint(base)
    model_type = checkpoint.config.get("model_type")
    if model_type not in FAMILIES:
        examples = " or ".join(family.example for family in FAMILIES.values())
        raise InputError(
            f"{base['name']} is a {model_type} model. A pretrained captioner must be of the "
            f"{' or '.join(FAMILIES)} family, such as {examples}."
        )
    return FAMILIES[model_type](checkpoint)


def load_subwords(base: Base) -> Subwords:
    """Return the model's own tokenizer."""
    return Subwords(base, open_family(base).end_token)


class VisionEncoder(Backbone):
    """The model's vision part. Its regions are the image tokens, and its pooled feature is their mean."""

    max_batch_size = 16

    def __init__(self, base: Base) -> None:
        super().__init__()
        family = open_family(base)
        self.base, self.tower, self.grid = base, family.vision_tower(), family.grid_size
        settings = family.checkpoint.image_settings()
        self.preprocessing = Preprocessing(
            size=family.image_size,
            crop_share=None,
            resample=settings["resample"],
            mean=settings["image_mean"],
            std=settings["image_std"],
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        # One image's thousand patches already fill a CPU's cache, so a batch would only be slower there.
        batches = pixels.split(1) if pixels.is_cpu else [pixels]
        tokens = torch.cat([self.tower(batch) for batch in batches])
        return tokens.mean(1), tokens.mT.unflatten(2, (self.grid, self.grid))

    def use_int8(self) -> bool:
        return self.tower.use_int8()


def fetch(name: str, weights: str, folder: Path) -> Preprocessing:
    """Download the model if necessary, record its revision in `folder`, and return its preprocessing."""
    base = pin_revision(name, with_weights=weights != "untrained")
    preprocessing = VisionEncoder(base).preprocessing
    write_record(folder, "base", base=base)
    return preprocessing


def load(name: str, folder: Path) -> Backbone:
    """Load the vision encoder of the model that `fetch` recorded in `folder`."""
    return VisionEncoder(read_record(folder, "base")["base"])


def unobtainable(name: str) -> str | None:
    """Return why the model cannot be downloaded or used, or None if it can. This downloads no weights."""
    try:
        base = pin_revision(name, with_weights=False)
        load_subwords(base).encode_template(open_family(base).prompt("Give a caption."))
    except InputError as error:
        return str(error)
    return None
