"""The vision encoder of a pretrained vision-language model.

Its features are the image's tokens for its decoder.

The weights stay in the Hugging Face cache or in the user's folder, and a backbone's folder only names them.
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoImageProcessor, AutoModelForImageTextToText
from transformers.utils import logging as transformers_logging

from topicap.features.backbones import Backbone
from topicap.features.preprocessing import Preprocessing
from topicap.io.base_model import Base, locate, pin
from topicap.io.errors import InputError
from topicap.io.records import read_record, write_record

transformers_logging.set_verbosity_error()
transformers_logging.disable_progress_bar()

FAMILY = "idefics3"  # SmolVLM's, and the only one that is tested


def load_base(base: Base) -> Any:
    """The whole model, frozen, in the precision in which it was saved. None of its folder is run."""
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
    """Of the one tile that it sees, in pixels, and of its grid of image tokens."""
    vision = config.vision_config
    return vision.image_size, vision.image_size // vision.patch_size // config.scale_factor


class VisionEncoder(Backbone):
    most_in_a_batch = 4  # a tile has a thousand patches, so more would only take memory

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
    base = pin(name, with_weights=weights != "untrained")
    preprocessing = VisionEncoder(base).preprocessing
    write_record(folder, "base", base=base)
    return preprocessing


def load(name: str, folder: Path) -> Backbone:
    return VisionEncoder(read_record(folder, "base")["base"])


def unobtainable(name: str) -> str | None:
    """Why it cannot be had or used, if it cannot.

    Its small files tell, so the weights are left to the job.
    """
    try:
        config_of(pin(name, with_weights=False))
    except InputError as error:
        return str(error)
    return None
