"""What topicap needs to know about a family of pretrained vision-language models."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor, nn


class Family(ABC):
    """A family whose models turn a square image into a square grid of tokens, which go into the prompt.

    The arguments `config`, `model` and `processor` are the objects that transformers loads.
    """

    model_type: str  # as in the model's config.json
    example: str  # the hub name of one of its models, for error messages
    end_token: str  # the token that ends the model's answer
    lora_targets: tuple[str, ...]  # the names of the language model's layers that get adapters

    @abstractmethod
    def image_size(self, config: Any) -> int:
        """Return the side of the input image, in pixels."""

    @abstractmethod
    def grid_size(self, config: Any) -> int:
        """Return the number of image tokens along each side of the image."""

    @abstractmethod
    def token_width(self, config: Any) -> int:
        """Return the width of the language model's input embeddings, and so of an image token."""

    @abstractmethod
    def image_token_id(self, config: Any) -> int:
        """Return the id of the placeholder that stands for an image token in the prompt."""

    @abstractmethod
    def vision_tower(self, model: Any) -> nn.Module:
        """Return a module that maps pixels [B, 3, size, size] to image tokens [B, grid², width]."""

    @abstractmethod
    def language_model(self, model: Any) -> tuple[Any, nn.Linear]:
        """Return the language model without its output layer, and that output layer."""

    @abstractmethod
    def prompt_ids(self, processor: Any, text: str) -> Tensor:
        """Return the token ids of a user's turn with one image and this text, up to the answer's start."""
