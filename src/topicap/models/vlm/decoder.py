"""The language part of a pretrained vision-language model as a decoder, tuned with LoRA (Hu et al., 2021).

The base model stays frozen, and is left out of checkpoints and saved models. The prompt, which contains the
image's tokens, goes through the model once per image. All captions and beams of that image reuse its keys and
values.
"""

import inspect
from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from peft import LoraConfig, inject_adapter_in_model
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from transformers import AutoProcessor, DynamicCache

from topicap.io.base_model import locate
from topicap.models.decoder import Decoder, Images, Prediction, Sizes, State, Step
from topicap.models.kernels.captions import ActiveCaptions, Captions
from topicap.models.settings import PretrainedSettings
from topicap.models.vlm.base import load_base
from topicap.runtime.matmul import matmul_dtype, use_fastest_matmul
from topicap.text.tokenizers import MAX_SUBWORDS, MAX_TOKENS


class Pretrained(Decoder[State]):
    """A decoder whose memory (per image) and state (per caption) are each layer's cached keys and values."""

    Settings = PretrainedSettings
    validates_in_bf16 = True
    prompt: Tensor

    def __init__(self, settings: PretrainedSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        assert sizes.base
        model, family = load_base(sizes.base)
        self.language, self.to_words = family.language_model(model)
        self.image_token = family.image_token_id(model.config)
        # The name of this argument differs between versions of transformers.
        arguments = inspect.signature(self.language.forward).parameters
        self.cache_argument = "cache" if "cache" in arguments else "past_key_values"
        use_fastest_matmul(self)
        adapters = LoraConfig(
            r=settings.rank,
            lora_alpha=2 * settings.rank,
            lora_dropout=settings.dropout,
            target_modules=list(family.lora_targets),
        )
        inject_adapter_in_model(adapters, self.language)
        _cast((weight for weight in self.parameters() if weight.requires_grad), torch.float32)
        processor = AutoProcessor.from_pretrained(locate(sizes.base), trust_remote_code=False)
        self.register_buffer("prompt", family.prompt_ids(processor, settings.prompt), persistent=False)
        self.register_state_dict_post_hook(_without_base)
        self.register_load_state_dict_pre_hook(_with_base)

    def encode(self, images: Images) -> State:
        """Return the keys and values of the prompt without its last token, which the first step reads."""
        # Cast the frozen weights once, because autocast would cast them again for every token.
        dtype = torch.bfloat16 if matmul_dtype(images.regions) == torch.bfloat16 else torch.float32
        _cast((weight for weight in self.parameters() if not weight.requires_grad), dtype)
        prompt = self.prompt[:-1].expand(len(images), -1)
        embedded = self.read(prompt).masked_scatter(
            (prompt == self.image_token)[:, :, None], images.regions.to(dtype)
        )
        return self._extend(embedded, ())[1]

    def read(self, words: Tensor) -> Tensor:
        return self.language.get_input_embeddings()(words)

    def _extend(self, embedded: Tensor, state: State) -> tuple[Tensor, State]:
        """Run the model on more tokens, and return their hidden states and the extended cache."""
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
        if state[0].shape[2] < len(self.prompt):  # the first step reads the prompt's last token
            word = self.read(self.prompt[-1:]).expand_as(word)
        output, state = self._extend(word[:, None], state)
        return Step(output[:, 0], state)

    def forward(self, memory: State, captions: Captions) -> Prediction:
        inputs = captions.padded(torch.where(captions.position == 0, self.prompt[-1], captions.inputs))
        if inputs.shape[1] <= MAX_SUBWORDS + 1:
            output = self._hidden_states(memory, captions.active, inputs)
        else:
            output = self._hidden_states_in_groups(memory, captions, inputs)
        return Prediction(self.logits(captions.packed(output)))

    def _hidden_states(self, memory: State, active: ActiveCaptions, inputs: Tensor) -> Tensor:
        """Return the last layer's output for the padded captions `inputs` [N, longest]."""
        return self._extend(self.read(inputs), self.start(memory, active))[0]

    def _hidden_states_in_groups(self, memory: State, captions: Captions, inputs: Tensor) -> Tensor:
        """Do the same for long captions, keeping the activations of only `MAX_TOKENS` tokens at a time.

        The captions are sorted by length, so one long caption does not make all the others slow.
        """
        outputs, first = [], 0
        while first < len(inputs):
            length = sum(size > first for size in captions.batch_sizes)
            group = slice(first, first + max(1, MAX_TOKENS // length))
            arguments = memory, captions.active[group], inputs[group, :length]
            output = checkpoint(self._hidden_states, *arguments, use_reentrant=False)
            outputs.append(F.pad(output, (0, 0, 0, inputs.shape[1] - length)))
            first = group.stop
        return torch.cat(outputs)


def _cast(weights: Iterable[Tensor], dtype: torch.dtype) -> None:
    for weight in weights:
        weight.data = weight.data.to(dtype)


def _frozen(decoder: Pretrained, prefix: str) -> dict[str, Tensor]:
    named = decoder.named_parameters(remove_duplicate=False)
    return {prefix + name: weight for name, weight in named if not weight.requires_grad}


def _without_base(decoder: Pretrained, state: dict[str, Tensor], prefix: str, _: Any) -> None:
    """Remove the frozen weights from a state dict that is being saved."""
    for name in _frozen(decoder, prefix):
        del state[name]


def _with_base(decoder: Pretrained, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Add the frozen weights to a state dict that is being loaded, so that they do not count as missing."""
    state.update(_frozen(decoder, prefix))
