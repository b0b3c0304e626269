"""Reading the files of a pretrained model in Hugging Face's layout, and layers that hold its frozen weights.

The networks in this package are plain torch, and the tests compare them with those of transformers. Importing
transformers takes longer than captioning a photograph, and its layers cannot share work as these do.
"""

import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from topicap.io.base_model import Base, locate
from topicap.io.errors import InputError
from topicap.io.files import read_json_or_empty
from topicap.io.text import read_json
from topicap.runtime.matmul import linear, matmul_dtype

Weights = Callable[[str], Tensor]  # returns the tensor that has this name


class Checkpoint:
    """A pretrained model's config, weights, chat template and image settings. No stored code is run."""

    def __init__(self, base: Base) -> None:
        self.base, self.folder = base, locate(base)
        if not (self.folder / "config.json").is_file():
            raise InputError(f"{base['name']} is not a model that can be loaded: it has no config.json.")
        self.config: dict[str, Any] = read_json(self.folder / "config.json")

    def __contains__(self, name: str) -> bool:
        return name in self._readers

    def weights(self, prefix: str = "") -> Weights:
        """Return a function that reads the tensors whose names start with `prefix`, in their saved dtype."""

        def read(name: str) -> Tensor:
            if prefix + name not in self:
                raise InputError(f"{self.folder} lacks some of its weights, such as {prefix + name}.")
            return self._readers[prefix + name](prefix + name)

        return read

    @cached_property
    def _readers(self) -> dict[str, Weights]:
        if self.base.get("weights") == "untrained":
            drawn = _random_weights(self.folder)
            return dict.fromkeys(drawn, drawn.__getitem__)
        readers: dict[str, Weights] = {}
        for path in sorted(self.folder.glob("model*.safetensors")):
            try:
                file = safe_open(path, "pt")
            except SafetensorError as error:
                raise InputError(f"{path} is damaged ({error}). Download it again.") from error
            readers |= dict.fromkeys(file.keys(), file.get_tensor)
        return readers

    def image_settings(self) -> dict[str, Any]:
        """Return the image processor's settings. Versions 4 and 5 of transformers save them differently."""
        processor = read_json_or_empty(self.folder / "processor_config.json")
        return processor.get("image_processor") or read_json(self.folder / "preprocessor_config.json")

    def chat_prompt(self, text: str) -> str:
        """Return a user's turn with one image and this text, up to the start of the answer."""
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]}
        settings = read_json_or_empty(self.folder / "tokenizer_config.json")
        tokens = {name: value for name, value in settings.items() if name.endswith("_token")}
        # These tags are transformers' own. They mark the model's turns, and write nothing.
        source = re.sub(r"{%(-?) *(?:end)?generation *(-?)%}", r"{#\1 \2#}", self._chat_template())
        try:
            template = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(source)
            return template.render(messages=[turn], add_generation_prompt=True, **tokens)
        except TemplateError as error:
            raise InputError(f"The chat template of {self.base['name']} cannot be used: {error}") from error

    def _chat_template(self) -> str:
        """Return the template from any of the files in which a version of transformers has saved it."""
        if (self.folder / "chat_template.jinja").is_file():
            return (self.folder / "chat_template.jinja").read_text(encoding="utf-8")
        for name in ("chat_template.json", "processor_config.json"):
            if template := read_json_or_empty(self.folder / name).get("chat_template"):
                return template
        raise InputError(f"{self.base['name']} is not a model that can be loaded: it has no chat template.")


def _random_weights(folder: Path) -> dict[str, Tensor]:
    """Return the weights with which transformers initialises this model, always the same ones."""
    from transformers import AutoConfig, AutoModelForImageTextToText

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        return AutoModelForImageTextToText.from_config(config).state_dict()


def with_prefix(weights: Weights, prefix: str) -> Weights:
    """Return the weights of the submodule that `prefix` names."""
    return lambda name: weights(f"{prefix}.{name}")


class FrozenLinear(nn.Module):
    """A linear layer whose weights are not trained, and are left out of checkpoints and saved models."""

    weight: Tensor
    bias: Tensor | None

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self.register_buffer("weight", weight, persistent=False)
        self.register_buffer("bias", bias, persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        # Cast the weights once, because autocast would cast them again in every call.
        dtype = torch.bfloat16 if matmul_dtype(inputs) == torch.bfloat16 else torch.float32
        if self.weight.dtype != dtype:
            self._cast(dtype)
        return linear(inputs.to(self.weight.dtype), self.weight, self.bias)

    @torch.inference_mode(False)
    def _cast(self, dtype: torch.dtype) -> None:
        self.weight = self.weight.to(dtype)
        self.bias = None if self.bias is None else self.bias.to(dtype)
