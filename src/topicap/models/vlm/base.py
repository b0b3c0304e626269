"""Loading a pretrained vision-language model, its tokenizer, and its vision encoder as a backbone.

The backbone's features are the image tokens that the model's language part reads. The weights stay in the
Hugging Face cache or in the user's folder, so the folder of such a backbone holds only the model's name.
`fetch`, `load` and `unobtainable` are what `topicap.features` calls for `pretrained:` backbones.
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoImageProcessor, AutoModelForImageTextToText

from topicap.features.backbones import Backbone
from topicap.features.backbones.base import Preprocessing
from topicap.io.base_model import Base, locate, pin_revision
from topicap.io.errors import InputError
from topicap.io.files import read_record, write_record
from topicap.models.vlm.family import Family
from topicap.models.vlm.idefics3 import Idefics3
from topicap.text.tokenizers import Subwords

FAMILIES: dict[str, Family] = {family.model_type: family for family in [Idefics3()]}


def read_config(base: Base) -> tuple[Any, Family]:
    """Return the model's transformers config and its family. An unsupported family is an error."""
    try:
        config = AutoConfig.from_pretrained(locate(base), trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{base['name']} is not a model that can be loaded: {str(error).splitlines()[0]}"
        ) from error
    if config.model_type not in FAMILIES:
        examples = " or ".join(family.example for family in FAMILIES.values())
        raise InputError(
            f"{base['name']} is a {config.model_type} model. A pretrained captioner must be of the "
            f"{' or '.join(FAMILIES)} family, such as {examples}."
        )
    return config, FAMILIES[config.model_type]


def load_base(base: Base) -> tuple[Any, Family]:
    """Return the whole model, frozen and in its saved precision, and its family. No remote code is run."""
    config, family = read_config(base)
    if base.get("weights") == "untrained":
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            model = AutoModelForImageTextToText.from_config(config)
    else:
        folder = locate(base)
        model, report = AutoModelForImageTextToText.from_pretrained(
            folder, use_safetensors=True, trust_remote_code=False, dtype="auto", output_loading_info=True
        )
        if report["missing_keys"]:
            raise InputError(f"{folder} lacks some of its weights, such as {min(report['missing_keys'])}.")
    return model.requires_grad_(False).eval(), family


def load_subwords(base: Base) -> Subwords:
    """Return the model's own tokenizer."""
    _, family = read_config(base)
    return Subwords(base, family.end_token)


class VisionEncoder(Backbone):
    """The model's vision part. Its regions are the image tokens, and its pooled feature is their mean."""

    max_batch_size = 4  # an image has about a thousand patches, so a larger batch would only use more memory

    def __init__(self, base: Base) -> None:
        super().__init__()
        model, family = load_base(base)
        self.base = base
        self.tower = family.vision_tower(model).float()
        self.grid = family.grid_size(model.config)
        processor = AutoImageProcessor.from_pretrained(locate(base), trust_remote_code=False)
        self.preprocessing = Preprocessing(
            size=family.image_size(model.config),
            crop_share=None,
            resample=int(processor.resample),
            mean=list(processor.image_mean),
            std=list(processor.image_std),
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.tower(pixels)
        return tokens.mean(1), tokens.mT.unflatten(2, (self.grid, self.grid))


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
        read_config(pin_revision(name, with_weights=False))
    except InputError as error:
        return str(error)
    return None
