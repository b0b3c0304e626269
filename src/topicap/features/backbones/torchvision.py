"""`torchvision:<name>`: the ResNets and VGGs of torchvision."""

from pathlib import Path

import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import Tensor
from torchvision import models

from topicap.features.backbones.base import Backbone, Preprocessing, load_local_weights
from topicap.features.settings import WEIGHTS
from topicap.io.download import unreachable
from topicap.io.errors import InputError
from topicap.io.files import atomic

RELEASE = "IMAGENET1K_V1"  # The papers used these weights. torchvision's DEFAULT ones were trained later.


class TorchvisionBackbone(Backbone):
    """Returns the last feature map, with ResNet's average of it or VGG's fc7 as the pooled vector."""

    def __init__(self, name: str, folder: Path) -> None:
        super().__init__()
        with torch.device("meta"):
            self.network = models.get_model(name)
        self.network.load_state_dict(load_file(folder / WEIGHTS), assign=True)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        net = self.network
        if isinstance(net, models.VGG):
            maps = net.features(pixels)
            return net.classifier[:5](net.avgpool(maps).flatten(1)), maps  # fc7, after its ReLU
        maps = net.maxpool(net.relu(net.bn1(net.conv1(pixels))))
        maps = net.layer4(net.layer3(net.layer2(net.layer1(maps))))
        return maps.mean((2, 3)), maps


def load(name: str, folder: Path) -> Backbone:
    """Return the backbone that `fetch` saved in `folder`."""
    return TorchvisionBackbone(name, folder)


def fetch(name: str, weights: str, folder: Path) -> Preprocessing:
    """Save the pretrained, untrained or local weights in `folder`, and return the preprocessing."""
    release = models.get_model_weights(name)[RELEASE]
    network = models.get_model(name)
    if weights == "pretrained":
        try:
            network.load_state_dict(release.get_state_dict(check_hash=True, weights_only=True))
        except (OSError, RuntimeError) as error:
            raise InputError(_not_downloaded(name, error)) from error
    elif weights == "untrained":  # Unscaled, dozens of random blocks would overflow half precision.
        for block in network.modules():
            if isinstance(block, models.resnet.Bottleneck):
                torch.nn.init.constant_(block.bn3.weight, 0.1)
    else:
        load_local_weights(network, name, Path(weights), unused=("fc.",))
    with atomic(folder / WEIGHTS) as scratch:
        save_file(network.state_dict(), scratch)
    transforms = release.transforms()
    return Preprocessing(
        size=transforms.crop_size[0],
        crop_share=transforms.crop_size[0] / transforms.resize_size[0],
        resample=int(Image.Resampling[transforms.interpolation.name]),
        mean=transforms.mean,
        std=transforms.std,
    )


def _url_and_cache_path(name: str) -> tuple[str, Path]:
    url = models.get_model_weights(name)[RELEASE].url
    return url, Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])


def _not_downloaded(name: str, cause: object) -> str:
    url, path = _url_and_cache_path(name)
    return (
        f"The weights of {name} could not be downloaded ({cause}). Fetch {url} elsewhere "
        f"and put it in {path.parent}, or name it in `weights`."
    )


def unobtainable(name: str) -> str | None:
    """Return why the pretrained weights cannot be downloaded, or None if they can be or are cached."""
    url, path = _url_and_cache_path(name)
    cause = None if path.exists() else unreachable(url)
    return _not_downloaded(name, cause) if cause else None
