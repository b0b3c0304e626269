"""Image networks behind one interface: pixels in, a pooled vector and a feature map out.

`fetch_backbone` is the only step that needs the network. It leaves a folder from which `load_backbone`
builds the same network anywhere.
"""

from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor, nn

from topicap.data.images import Preprocessing
from topicap.io.files import read_stored_json, write_json
from topicap.runtime.user_code import resolve

FORMAT = 1
SOURCES = {  # imported on demand, as each library takes seconds to load
    "torchvision": "topicap.features.from_torchvision:TorchvisionBackbone",
    "huggingface": "topicap.features.from_huggingface:HuggingFaceBackbone",
}


class Backbone(nn.Module):
    def __init__(self, name: str, folder: Path) -> None:
        """Build the network from the files that `fetch` wrote."""
        super().__init__()

    @staticmethod
    def fetch(name: str, weights: str, folder: Path) -> Preprocessing:
        """Write the weights (`pretrained`, `untrained` or a path) to `folder`; return their preprocessing."""
        raise NotImplementedError

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """[B, 3, size, size] -> pooled [B, P], feature map [B, D, height, width]."""
        raise NotImplementedError


def fetch_backbone(backbone: str, weights: str, folder: Path) -> None:
    source, _, name = backbone.partition(":")
    torch.manual_seed(0)  # an untrained network is the same one every time
    preprocessing = resolve(SOURCES[source]).fetch(name, weights, folder)
    write_json(
        folder / "backbone.json",
        {"format": FORMAT, "backbone": backbone, "preprocessing": asdict(preprocessing)},
    )


def load_backbone(folder: Path) -> tuple[Backbone, Preprocessing]:
    stored = read_stored_json(folder / "backbone.json", FORMAT)
    source, _, name = stored["backbone"].partition(":")
    return resolve(SOURCES[source])(name, folder).eval(), Preprocessing(**stored["preprocessing"])
