"""Convolutional networks and vision transformers from the Hugging Face hub, or from a saved folder."""

import inspect
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoImageProcessor, AutoModel
from transformers.utils import logging as transformers_logging

from topicap.features.backbones import Backbone
from topicap.features.preprocessing import Preprocessing
from topicap.io.errors import InputError, some_of

transformers_logging.set_verbosity_error()
transformers_logging.disable_progress_bar()


class HuggingFaceBackbone(Backbone):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.network = AutoModel.from_pretrained(  # the folder may be a stranger's, so none of it is run
            folder, local_files_only=True, use_safetensors=True, trust_remote_code=False, dtype=torch.float32
        )
        any_size = "interpolate_pos_encoding" in inspect.signature(self.network.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if any_size else {}

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.network(pixel_values=pixels, **self.options).last_hidden_state
        if hidden.ndim == 4:
            return hidden.mean((2, 3)), hidden
        # A transformer: the class token, any register tokens, then the patches row by row.
        side = pixels.shape[-1] // self.network.config.patch_size
        patches = hidden[:, -side * side :]
        pooled = hidden[:, 0] if hidden.shape[1] > side * side else patches.mean(1)
        return pooled, patches.mT.unflatten(2, (side, side))


def load(name: str, folder: Path) -> Backbone:
    return HuggingFaceBackbone(folder)


def fetch(name: str, weights: str, folder: Path) -> Preprocessing:
    source = name if weights in ("pretrained", "untrained") else weights
    try:
        processor = AutoImageProcessor.from_pretrained(source)
        if weights == "untrained":
            network, missing = AutoModel.from_config(AutoConfig.from_pretrained(source)), []
        else:
            network, report = AutoModel.from_pretrained(source, output_loading_info=True)
            missing = sorted(key for key in report["missing_keys"] if not key.startswith("pooler."))
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(_not_loaded(name, source, error)) from error
    if missing:
        raise InputError(f"{source} lacks some of its weights: {some_of(missing)}")
    config = network.config
    staged_transformer = hasattr(config, "window_size")
    if network.main_input_name != "pixel_values" or config.is_encoder_decoder or staged_transformer:
        raise InputError(
            f"{source} is a {config.model_type} model. A backbone is a convolutional network or a plain "
            "vision transformer, such as microsoft/resnet-50 or facebook/dinov2-small."
        )
    network.save_pretrained(folder)
    return _preprocessing(processor.to_dict())


def _not_loaded(name: str, source: str, error: Exception) -> str:
    return (
        f"The image model {source} could not be loaded ({str(error).splitlines()[0]}). "
        f"Check the name, or fetch https://huggingface.co/{name} and name its folder in `weights`."
    )


def unobtainable(name: str) -> str | None:
    """Why the model cannot be had from the hub or its cache, if it cannot."""
    try:
        AutoConfig.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        return _not_loaded(name, name, error)
    return None


def _preprocessing(own: dict[str, Any]) -> Preprocessing:
    size = own["size"].get("shortest_edge") or own["size"]["height"]
    crop_share = own.get("crop_pct")
    if own.get("do_center_crop"):
        size, crop_share = own["crop_size"]["height"], own["crop_size"]["height"] / size
    normalised = own.get("do_normalize", True)
    return Preprocessing(
        size=size,
        crop_share=crop_share,
        resample=int(own["resample"]),
        mean=list(own["image_mean"]) if normalised else [0.0] * 3,
        std=list(own["image_std"]) if normalised else [1.0] * 3,
        rounds_down=True,
    )
