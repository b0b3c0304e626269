"""`pretrained:<name>`: the vision encoder of a pretrained vision-language model.

The features are the image tokens that the model's language decoder reads. The weights stay in the Hugging
Face cache or in the user's folder, and the backbone's folder only records where they are.
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoImageProcessor, AutoModelForImageTextToText

from topicap.features.backbones.base import Backbone, Preprocessing
from topicap.io.base_model import Base, locate, pin
from topicap.io.errors import InputError
from topicap.io.records import read_record, write_record

FAMILY = "idefics3"  # SmolVLM's, and the only one that is tested


def load_base(base: Base) -> Any:
    """Return the whole model, frozen and in its saved precision. No code from its folder is run."""
    folder, config = locate(base), config_of(base)
    if base.get("weights") == "untrained":
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return AutoModelForImageTextToText.from_config(config).requires_grad_(False).eval()
    model, report = AutoModelForImageTextToText.from_pretrained(
        folder, use_safetensors=True, trust_remote_code=False, dtype="auto", output_loading_info=True
    )
    if report["missing_keys"]:
        raise InputError(f"{folder} lacks some of its weights, such as {min(report['missing_keys'])}.")
    return model.requires_grad_(False).eval()


def config_of(base: Base) -> Any:
    """Return the model's transformers config, or raise `InputError` if its family is not supported."""
    try:
        config = AutoConfig.from_pretrained(locate(base), trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{base['name']} is not a model that can be loaded: {str(error).splitlines()[0]}"
        ) from error
    if config.model_type != FAMILY:
        raise InputError(
            f"{base['name']} is a {config.model_type} model. A pretrained captioner must be of the {FAMILY} "
            "family, such as HuggingFaceTB/SmolVLM-256M-Instruct."
        )
    return config


def sides_of(config: Any) -> tuple[int, int]:
    """Return the side of the model's square input in pixels, and the side of its grid of image tokens."""
    vision = config.vision_config
    return vision.image_size, vision.image_size // vision.patch_size // config.scale_factor


class VisionEncoder(Backbone):
    max_batch_size = 4  # An image has a thousand patches, so larger batches only take more memory.

    def __init__(self, base: Base) -> None:
        super().__init__()
        whole = load_base(base).model
        self.base, self.vision, self.connector = base, whole.vision_model.float(), whole.connector.float()
        size, self.grid = sides_of(whole.config)
        own = AutoImageProcessor.from_pretrained(locate(base), trust_remote_code=False)
        self.preprocessing = Preprocessing(
            size, None, int(own.resample), list(own.image_mean), list(own.image_std)
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.connector(self.vision(pixel_values=pixels).last_hidden_state)
        return tokens.mean(1), tokens.mT.unflatten(2, (self.grid, self.grid))


def fetch(name: str, weights: str, folder: Path) -> Preprocessing:
    """Download the model if need be, record its revision in `folder`, and return its preprocessing."""
    base = pin(name, with_weights=weights != "untrained")
    preprocessing = VisionEncoder(base).preprocessing
    write_record(folder, "base", base=base)
    return preprocessing


def load(name: str, folder: Path) -> Backbone:
    """Return the vision encoder of the model that `fetch` recorded in `folder`."""
    return VisionEncoder(read_record(folder, "base")["base"])


def unobtainable(name: str) -> str | None:
    """Return why the model cannot be downloaded or used, or None if it can. No weights are downloaded."""
    try:
        config_of(pin(name, with_weights=False))
    except InputError as error:
        return str(error)
    return None
