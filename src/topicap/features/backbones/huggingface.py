"""`huggingface:<name>`: convolutional networks and vision transformers from the hub or a local folder."""

import copy
import inspect
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoImageProcessor, AutoModel

from topicap.features.backbones.base import Backbone, Preprocessing
from topicap.io.errors import InputError, some_of

TWO_TOWERS = ("siglip", "clip")  # Only the vision tower of these is used.
# This key of a saved config says to use the model's own pooled output. Folders from before it was added lack
# it, so their features stay the same.
OWN_POOLER = "topicap_own_pooler"


class HuggingFaceBackbone(Backbone):
    """Wraps a transformers model, and arranges a transformer's patch tokens as a feature map."""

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
        # A transformer's output is the class token, any register tokens, and then the patches in order.
        side = pixels.shape[-1] // self.network.config.patch_size
        patches = hidden[:, -side * side :]
        if getattr(self.network.config, OWN_POOLER, False):
            pooled = output.pooler_output
        else:
            pooled = hidden[:, 0] if hidden.shape[1] > side * side else patches.mean(1)
        return pooled, patches.mT.unflatten(2, (side, side))


def load(name: str, folder: Path) -> Backbone:
    """Return the backbone that `fetch` saved in `folder`. No code from the folder is run."""
    network = AutoModel.from_pretrained(
        folder, local_files_only=True, use_safetensors=True, trust_remote_code=False, dtype=torch.float32
    )
    return HuggingFaceBackbone(network)


def fetch(name: str, weights: str, folder: Path) -> Preprocessing:
    """Save the pretrained, untrained or local model in `folder`, and return its preprocessing."""
    source = name if weights in ("pretrained", "untrained") else weights
    if message := unobtainable(name, source):
        raise InputError(message)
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
    """Return why the model cannot be loaded or cannot serve as a backbone, or None if it can.

    It is looked for in the local folder `source` if that is given, and otherwise on the hub.
    """
    source = source or name
    try:
        config = _vision_config(source)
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
    """Return whether a one-layer copy of the model, with random weights, gives the same feature map twice.

    Running it twice rules out models that mask patches at random, such as ViT-MAE.
    """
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
    except Exception:  # Models with other inputs or outputs fail with all kinds of error.
        return False


def _preprocessing(processor: dict[str, Any]) -> Preprocessing:
    """Return the preprocessing that an image processor's settings describe."""
    size = processor["size"].get("shortest_edge") or processor["size"]["height"]
    crop_share = processor.get("crop_pct")
    if processor.get("do_center_crop"):
        size, crop_share = processor["crop_size"]["height"], processor["crop_size"]["height"] / size
    normalised = processor.get("do_normalize", True)
    return Preprocessing(
        size=size,
        crop_share=crop_share,
        resample=int(processor["resample"]),
        mean=list(processor["image_mean"]) if normalised else [0.0] * 3,
        std=list(processor["image_std"]) if normalised else [1.0] * 3,
        rounds_down=True,
    )
