"""Image networks behind one interface: pixels in, a pooled vector and a feature map out.

`fetch_backbone` is the only step that needs the network. It leaves a folder from which `load_backbone`
builds the same network anywhere.
"""

from abc import ABC, abstractmethod
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from types import ModuleType

import torch
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor, nn

from topicap.features.preprocessing import Preprocessing
from topicap.features.settings import PRETRAINED, USER_CLASS, source_of
from topicap.features.weights import WEIGHTS, load_local_weights, own_tensors
from topicap.io.files import atomic, read_stored_json, write_json
from topicap.runtime.user_code import PROJECT, REGISTERED, Code, import_class

FORMAT = 1
DESCRIPTION = "backbone.json"


class Backbone(nn.Module, ABC):
    """A user's subclass is built with no arguments. It may set another `preprocessing` than ImageNet's."""

    preprocessing = Preprocessing(
        224, 0.875, int(Image.Resampling.BILINEAR), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    )

    most_in_a_batch: int | None = None

    @abstractmethod
    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """[B, 3, size, size] -> pooled [B, P], feature map [B, D, height, width]."""


def library_of(backbone: str) -> ModuleType:
    """The module with `fetch`, `load` and `unobtainable` for this backbone. Each takes seconds to import."""
    if source_of(backbone) == PRETRAINED:  # that backbone is a part of a model, and is defined with it
        return import_module("topicap.models.vlm.base")
    return import_module(f"topicap.features.from_{source_of(backbone)}")


def fetch_backbone(backbone: str, weights: str, folder: Path) -> None:
    """`weights` is pretrained, untrained or a path."""
    torch.manual_seed(0)  # an untrained network is the same one every time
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
        preprocessing = library_of(backbone).fetch(backbone.partition(":")[2], weights, folder)
    write_json(folder / DESCRIPTION, description | {"preprocessing": asdict(preprocessing)})


def load_backbone(folder: Path, code: Code = REGISTERED) -> Backbone:
    stored = read_stored_json(folder / DESCRIPTION, FORMAT)
    if source_of(backbone := stored["backbone"]) == USER_CLASS:
        cls, digest = import_class(backbone, Backbone, code)
        code.check_unchanged(backbone, digest, stored.get("code"))
        load_local_weights(network := cls(), backbone, folder / WEIGHTS)
    else:
        network = library_of(backbone).load(backbone.partition(":")[2], folder)
    network.preprocessing = Preprocessing(**stored["preprocessing"])
    return network.eval()
