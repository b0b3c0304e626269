"""Image networks behind one interface: they take pixels, and return a pooled vector and a feature map.

`fetch_backbone` is the only step that needs the internet. It writes a folder from which `load_backbone`
builds the same network on any machine. Each source of backbones, such as `torchvision`, is a module here.
"""

from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from types import ModuleType

import torch
from safetensors.torch import save_file

from topicap.features.backbones.base import Backbone, Preprocessing, load_local_weights, own_tensors
from topicap.features.settings import DESCRIPTION, FORMAT, PRETRAINED, USER_CLASS, WEIGHTS, source_of
from topicap.io.files import atomic, read_stored_json, write_json
from topicap.runtime.user_code import PROJECT, REGISTERED, Code, import_class

__all__ = ["Backbone", "fetch_backbone", "load_backbone", "source_module"]


def source_module(backbone: str) -> ModuleType:
    """Return the module that has the `fetch` and `load` functions for a name like `torchvision:resnet50`.

    The modules are imported on demand, because torchvision and transformers each take seconds to import.
    """
    if source_of(backbone) == PRETRAINED:  # This backbone is a part of a model, and is defined with it.
        return import_module("topicap.models.vlm.base")
    return import_module(f"{__name__}.{source_of(backbone)}")


def fetch_backbone(backbone: str, weights: str, folder: Path) -> None:
    """Save a backbone's weights and preprocessing in `folder`.

    `weights` is "pretrained", "untrained" or the path of local weights.
    """
    torch.manual_seed(0)  # An untrained network gets the same random weights every time.
    description: dict[str, object] = {"format": FORMAT, "backbone": backbone}
    if source_of(backbone) == USER_CLASS:
        cls, description["code"] = import_class(backbone, Backbone, PROJECT)
        network = cls()
        if weights not in ("pretrained", "untrained"):
            load_local_weights(network, backbone, Path(weights))
        with atomic(folder / WEIGHTS) as scratch:
            save_file(own_tensors(network), scratch)
        preprocessing = network.preprocessing
    else:
        preprocessing = source_module(backbone).fetch(backbone.partition(":")[2], weights, folder)
    write_json(folder / DESCRIPTION, description | {"preprocessing": asdict(preprocessing)})


def load_backbone(folder: Path, code: Code = REGISTERED) -> Backbone:
    """Return the backbone that `fetch_backbone` saved in `folder`, in evaluation mode.

    `code` says where a user's backbone class may be imported from.
    """
    description = read_stored_json(folder / DESCRIPTION, FORMAT)
    backbone = description["backbone"]
    if source_of(backbone) == USER_CLASS:
        cls, digest = import_class(backbone, Backbone, code)
        code.check_unchanged(backbone, digest, description.get("code"))
        network = cls()
        load_local_weights(network, backbone, folder / WEIGHTS)
    else:
        network = source_module(backbone).load(backbone.partition(":")[2], folder)
    network.preprocessing = Preprocessing(**description["preprocessing"])
    return network.eval()
