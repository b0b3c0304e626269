"""The Idefics3 family, to which SmolVLM belongs."""

from typing import Any

from PIL import Image
from torch import Tensor, nn

from topicap.models.vlm.family import Family


class _VisionTower(nn.Module):
    """A SigLIP encoder, and the connector that merges neighbouring patches into image tokens."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.vision, self.connector = model.model.vision_model, model.model.connector

    def forward(self, pixels: Tensor) -> Tensor:
        return self.connector(self.vision(pixel_values=pixels).last_hidden_state)


class Idefics3(Family):
    """These models can split a large image into tiles. Here they always get the whole image as one tile."""

    model_type = "idefics3"
    example = "HuggingFaceTB/SmolVLM-256M-Instruct"
    end_token = "<end_of_utterance>"
    lora_targets = ("q_proj", "v_proj", "o_proj")

    def image_size(self, config: Any) -> int:
        return config.vision_config.image_size

    def grid_size(self, config: Any) -> int:
        return self.image_size(config) // config.vision_config.patch_size // config.scale_factor

    def token_width(self, config: Any) -> int:
        return config.text_config.hidden_size

    def image_token_id(self, config: Any) -> int:
        return config.image_token_id

    def vision_tower(self, model: Any) -> nn.Module:
        return _VisionTower(model)

    def language_model(self, model: Any) -> tuple[Any, nn.Linear]:
        return model.model.text_model, model.lm_head

    def prompt_ids(self, processor: Any, text: str) -> Tensor:
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]}
        prompt = processor.apply_chat_template([turn], add_generation_prompt=True)
        blank = Image.new("RGB", (32, 32))  # the processor inserts the placeholders only if it gets an image
        return processor(
            text=prompt, images=[blank], do_image_splitting=False, return_tensors="pt"
        ).input_ids[0]
