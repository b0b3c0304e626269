"""A pretrained vision-language model's decoder, tuned with low-rank adapters (LoRA; Hu et al., 2021).

The base stays frozen, and out of checkpoints and saved models. The prompt, with the image's tokens in it,
goes through the model once an image, and its keys and values serve all that image's captions and beams.
"""

import inspect
from collections.abc import Iterable
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from PIL import Image
from torch import Tensor
from transformers import AutoProcessor, DynamicCache

from topicap.features.backbones.pretrained import load_base
from topicap.io.base_model import Base, locate
from topicap.models.decoder import Decoder, Images, Prediction, Sizes, State, Step
from topicap.models.kernels.active import ActiveCaptions
from topicap.models.kernels.captions import Captions
from topicap.models.settings import PretrainedSettings
from topicap.runtime.products import product_type, use_fastest_products

ADAPTED = ["q_proj", "v_proj", "o_proj"]


class Pretrained(Decoder[State]):
    """Its memory and its state are each layer's keys and values, for each image and for each caption."""

    Settings = PretrainedSettings
    validates_in_bf16 = True
    prompt: Tensor

    def __init__(self, settings: PretrainedSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        assert sizes.base
        whole = load_base(sizes.base)
        self.language, self.to_words, self.image_token = (
            whole.model.text_model,
            whole.lm_head,
            whole.config.image_token_id,
        )
        takes = inspect.signature(self.language.forward).parameters  # transformers has renamed this one
        self.cache_argument = "cache" if "cache" in takes else "past_key_values"
        use_fastest_products(self)
        adapters = LoraConfig(
            r=settings.rank,
            lora_alpha=2 * settings.rank,
            lora_dropout=settings.dropout,
            target_modules=ADAPTED,
        )
        inject_adapter_in_model(adapters, self.language)
        _cast((weight for weight in self.parameters() if weight.requires_grad), torch.float32)
        self.register_buffer("prompt", _prompt(sizes.base, settings.prompt), persistent=False)
        self.register_state_dict_post_hook(_without_base)
        self.register_load_state_dict_pre_hook(_with_base)

    def encode(self, images: Images) -> State:
        """All of the prompt but its last token, which is each caption's first input."""
        # Autocast would cast the frozen weights anew for every token.
        dtype = torch.bfloat16 if product_type(images.regions) == torch.bfloat16 else torch.float32
        _cast((weight for weight in self.parameters() if not weight.requires_grad), dtype)
        prompt = self.prompt[:-1].expand(len(images), -1)
        embedded = self.read(prompt).masked_scatter(
            (prompt == self.image_token)[:, :, None], images.regions.to(dtype)
        )
        return self._extend(embedded, ())[1]

    def read(self, words: Tensor) -> Tensor:
        return self.language.get_input_embeddings()(words)

    def _extend(self, embedded: Tensor, state: State) -> tuple[Tensor, State]:
        cache = DynamicCache()
        for layer, (keys, values) in enumerate(zip(state[::2], state[1::2], strict=True)):
            cache.update(keys, values, layer)
        output = self.language(
            inputs_embeds=embedded, use_cache=True, **{self.cache_argument: cache}
        ).last_hidden_state
        return output, tuple(part for layer in cache.layers for part in (layer.keys, layer.values))

    def start(self, memory: State, active: ActiveCaptions) -> State:
        return tuple(map(active.of_image, memory))

    def step(self, memory: State, active: ActiveCaptions, word: Tensor, state: State) -> Step:
        if state[0].shape[2] < len(self.prompt):
            word = self.read(self.prompt[-1:]).expand_as(word)
        output, state = self._extend(word[:, None], state)
        return Step(output[:, 0], state)

    def forward(self, memory: State, captions: Captions) -> Prediction:
        inputs = captions.padded(torch.where(captions.position == 0, self.prompt[-1], captions.inputs))
        output, _ = self._extend(self.read(inputs), self.start(memory, captions.active))
        return Prediction(self.logits(captions.packed(output)))


def _prompt(base: Base, text: str) -> Tensor:
    """The tokens of a user's turn with one whole picture and this text, up to where the answer starts."""
    processor = AutoProcessor.from_pretrained(locate(base), trust_remote_code=False)
    turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]}
    asked = processor.apply_chat_template([turn], add_generation_prompt=True)
    blank = Image.new("RGB", (32, 32))
    return processor(text=asked, images=[blank], do_image_splitting=False, return_tensors="pt").input_ids[0]


def _cast(weights: Iterable[Tensor], dtype: torch.dtype) -> None:
    for weight in weights:
        weight.data = weight.data.to(dtype)


def _frozen(decoder: Pretrained, prefix: str) -> dict[str, Tensor]:
    named = decoder.named_parameters(remove_duplicate=False)
    return {prefix + name: weight for name, weight in named if not weight.requires_grad}


def _without_base(decoder: Pretrained, state: dict[str, Tensor], prefix: str, _: Any) -> None:
    for name in _frozen(decoder, prefix):
        del state[name]


def _with_base(decoder: Pretrained, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    state.update(_frozen(decoder, prefix))
