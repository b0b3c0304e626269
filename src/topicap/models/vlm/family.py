"""What topicap needs to know about a family of pretrained vision-language models."""

from abc import ABC, abstractmethod

from torch import nn

from topicap.models.vlm.checkpoint import Checkpoint
from topicap.models.vlm.llama import Llama, Lora


class VisionTower(nn.Module):
    """Maps pixels [B, 3, size, size] to image tokens [B, grid², width]."""

    def use_int8(self) -> bool:
        """Switch to 8-bit matmuls on the CPU if this network has them, and return whether it did."""
        return False


class Family(ABC):
    """A model that turns a square image into a square grid of tokens, which go into the prompt.

    A subclass reads its sizes from the checkpoint's config, and refuses a variant that it cannot run.
    """

    model_type: str  # as in the model's config.json
    example: str  # the hub name of one of its models, for error messages
    end_token: str  # the token that ends the model's answer

    image_size: int  # the side of the input image, in pixels
    grid_size: int  # the number of image tokens along each side of the image
    token_width: int  # the width of the language model's input embeddings, and so of an image token
    image_token_id: int  # the placeholder that stands for an image token in the prompt

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint

    @abstractmethod
    def vision_tower(self) -> VisionTower: ...

    @abstractmethod
    def language_model(self, lora: Lora) -> tuple[Llama, nn.Module]:
        """Return the language model without its output layer, and that output layer."""

    @abstractmethod
    def prompt(self, text: str) -> str:
        """Return a user's turn with an image's placeholders and this text, up to the answer's start."""
