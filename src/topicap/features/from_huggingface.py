"""Convolutional networks and vision transformers from the Hugging Face hub, or from a saved folder."""

import copy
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

TWO_TOWERS = ("siglip", "clip")  # of these, the text tower is left out
OWN_POOLER = (
    "topicap_own_pooler"  # a key of the saved config. Released folders lack it, and keep their features
)


class HuggingFaceBackbone(Backbone):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        any_size = "interpolate_pos_encoding" in inspect.signature(network.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if any_size else {}

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        output = self.network(pixel_values=pixels, **self.options)
        hidden = output.last_hidden_state
        if hidden.ndim == 4:
            return hidden.mean((2, 3)), hidden
        # A transformer: the class token, any register tokens, then the patches row by row.
        side = pixels.shape[-1] // self.network.config.patch_size
        patches = hidden[:, -side * side :]
        if getattr(self.network.config, OWN_POOLER, False):
            pooled = output.pooler_output
        else:
            pooled = hidden[:, 0] if hidden.shape[1] > side * side else patches.mean(1)
        return pooled, patches.mT.unflatten(2, (side, side))


def load(name: str, folder: Path) -> Backbone:
    return HuggingFaceBackbone(
        AutoModel.from_pretrained(  # the folder may be a stranger's, so none of it is run
            folder, local_files_only=True, use_safetensors=True, trust_remote_code=False, dtype=torch.float32
        )
    )


def fetch(name: str, weights: str, folder: Path) -> Preprocessing:
    source = name if weights in ("pretrained", "untrained") else weights
    if fault := unobtainable(name, source):
        raise InputError(fault)
    try:
        processor, config = AutoImageProcessor.from_pretrained(source), _vision_config(source)
        if weights == "untrained":
            network, missing = AutoModel.from_config(config), []
        else:
            network, report = AutoModel.from_pretrained(source, config=config, output_loading_info=True)
            missing = sorted(key for key in report["missing_keys"] if not key.startswith("pooler."))
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(_not_loaded(name, source, error)) from error
    if missing:
        raise InputError(f"{source} lacks some of its weights: {some_of(missing)}")
    network.save_pretrained(folder)
    return _preprocessing(processor.to_dict())


def _vision_config(source: str) -> Any:
    config = AutoConfig.from_pretrained(source, trust_remote_code=False)
    if config.model_type in TWO_TOWERS:
        config = config.vision_config
        setattr(config, OWN_POOLER, True)
    return config


def _not_loaded(name: str, source: str, error: Exception) -> str:
    return (
        f"The image model {source} could not be loaded ({str(error).splitlines()[0]}). "
        f"Check the name, or fetch https://huggingface.co/{name} and name its folder in `weights`."
    )


def unobtainable(name: str, source: str = "") -> str | None:
    """Why the model cannot be had from the hub, its cache or the folder `source`, or cannot be a backbone."""
    try:
        config = _vision_config(source := source or name)
    except (OSError, ValueError) as error:
        return _not_loaded(name, source, error)
    if _gives_a_feature_map(config):
        return None
    return (
        f"{source} is a {config.model_type} model, which does not give one feature for each place in a "
        "picture. A backbone is a convolutional network, a plain vision transformer, SigLIP or CLIP, such as "
        "microsoft/resnet-50, facebook/dinov2-small or google/siglip-base-patch16-224."
    )


@torch.no_grad()
def _gives_a_feature_map(config: Any) -> bool:
    """It tries one layer with random weights, twice. A model that masks patches at random fails that."""
    is_staged_transformer = hasattr(config, "window_size")
    if config.is_encoder_decoder or is_staged_transformer or not hasattr(config, "num_channels"):
        return False
    config, side = copy.deepcopy(config), getattr(config, "image_size", 224)
    if hasattr(config, "patch_size") and hasattr(config, "num_hidden_layers"):
        config.num_hidden_layers = 1
    try:
        with torch.random.fork_rng(devices=[]):
            backbone = HuggingFaceBackbone(AutoModel.from_config(config)).eval()
            pixels = torch.rand(1, 3, side, side)
            return torch.equal(backbone(pixels)[1], backbone(pixels)[1])
    except (
        Exception
    ):  # each kind of model that wants other inputs, or gives other outputs, fails in its own way
        return False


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
