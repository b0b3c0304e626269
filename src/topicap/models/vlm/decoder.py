"""The language part of a pretrained vision-language model as a decoder, tuned with LoRA (Hu et al., 2021).

The base model stays frozen, and is left out of checkpoints and saved models. The prompt, which contains the
image's tokens, goes through the model once per image. All captions and beams of that image reuse its keys and
values.
"""

import inspect
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from peft import LoraConfig, inject_adapter_in_model
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint
from transformers import AutoProcessor, DynamicCache

from topicap.io.base_model import locate
from topicap.models.decoder import Decoder, Images, Prediction, Sizes, State, Step
from topicap.models.kernels.captions import ActiveCaptions, Captions
from topicap.models.settings import PretrainedSettings
from topicap.models.vlm.base import load_base
from topicap.runtime.matmul import matmul_dtype, use_fastest_matmul
from topicap.text.tokenizers import MAX_SUBWORDS, MAX_TOKENS


class Prompts(NamedTuple):
    """The cached keys and values of each image's prompt. Shorter prompts are padded on the right."""

    cache: State
    lengths: Tensor | None  # [B], in tokens; None if no prompt is padded

    @property
    def width(self) -> int:
        return self.cache[0].shape[2]


class Pretrained(Decoder[Prompts]):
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
        self.family, self.instruction = family, settings.prompt
        self.processor = AutoProcessor.from_pretrained(locate(sizes.base), trust_remote_code=False)
        self.register_buffer("prompt", family.prompt_ids(self.processor, settings.prompt), persistent=False)
        self.register_state_dict_post_hook(_without_base)
        self.register_load_state_dict_pre_hook(_with_base)

    def encode(self, images: Images) -> Prompts:
        """Return the keys and values of the prompt without its last token, which the first step reads."""
        # Cast the frozen weights once, because autocast would cast them again for every token.
        dtype = torch.bfloat16 if matmul_dtype(images.regions) == torch.bfloat16 else torch.float32
        _cast((weight for weight in self.parameters() if not weight.requires_grad), dtype)
        prompts = [self._prompt_ids(text)[:-1] for text in images.prompts or [None] * len(images)]
        lengths = [len(ids) for ids in prompts]
        prompt = pad_sequence(prompts, batch_first=True, padding_value=int(self.prompt[-1]))
        embedded = self.read(prompt).masked_scatter(
            (prompt == self.image_token)[:, :, None], images.regions.to(dtype)
        )
        cache = self._extend(embedded, ())[1]  # attention is causal, so no token reads the padding
        return Prompts(cache, prompt.new_tensor(lengths) if len(set(lengths)) > 1 else None)

    def _prompt_ids(self, text: str | None) -> Tensor:
        """Return the token ids of a prompt. Text that looks like a special token is ordinary text."""
        if text is None or text == self.instruction:
            return self.prompt
        before, after = self._frame
        encoded = self.processor.tokenizer(text, add_special_tokens=False, split_special_tokens=True)
        return self.prompt.new_tensor([*before, *encoded["input_ids"], *after])

    @cached_property
    def _frame(self) -> tuple[Sequence[int], Sequence[int]]:
        """Return the token ids that the chat template puts before and after the text of any prompt."""
        one, other = (self.family.prompt_ids(self.processor, text) for text in ("a", "b"))
        place = int((one != other).nonzero())  # each of these texts is a single token
        return one[:place].tolist(), one[place + 1 :].tolist()

    def read(self, words: Tensor) -> Tensor:
        return self.language.get_input_embeddings()(words)

    def _extend(self, embedded: Tensor, state: State, **padding: Tensor) -> tuple[Tensor, State]:
        """Run the model on more tokens, and return their hidden states and the extended cache."""
        cache = DynamicCache()
        for layer, (keys, values) in enumerate(zip(state[::2], state[1::2], strict=True)):
            cache.update(keys, values, layer)
        output = self.language(
            inputs_embeds=embedded, use_cache=True, **padding, **{self.cache_argument: cache}
        ).last_hidden_state
        return output, tuple(part for layer in cache.layers for part in (layer.keys, layer.values))

    def _continue(
        self, memory: Prompts, active: ActiveCaptions, embedded: Tensor, state: State
    ) -> tuple[Tensor, State]:
        """Like `_extend`, for tokens of the captions. These follow their own prompt, and skip its padding."""
        if memory.lengths is None:
            return self._extend(embedded, state)
        lengths, cached = active.of_image(memory.lengths)[:, None], state[0].shape[2]
        places = torch.arange(cached + embedded.shape[1], device=lengths.device)
        mask = (places < lengths) | (places >= memory.width)
        positions = places[cached:] - memory.width + lengths
        return self._extend(embedded, state, attention_mask=mask, position_ids=positions)

    def start(self, memory: Prompts, active: ActiveCaptions) -> State:
        return tuple(map(active.of_image, memory.cache))

    def step(self, memory: Prompts, active: ActiveCaptions, word: Tensor, state: State) -> Step:
        if state[0].shape[2] == memory.width:  # the first step reads the prompt's last token
            word = self.read(self.prompt[-1:]).expand_as(word)
        output, state = self._continue(memory, active, word[:, None], state)
        return Step(output[:, 0], state)

    def forward(self, memory: Prompts, captions: Captions) -> Prediction:
        inputs = captions.padded(torch.where(captions.position == 0, self.prompt[-1], captions.inputs))
        if inputs.shape[1] <= MAX_SUBWORDS + 1:
            output = self._hidden_states(memory, captions.active, inputs)
        else:
            output = self._hidden_states_in_groups(memory, captions, inputs)
        return Prediction(self.logits(captions.packed(output)))

    def _hidden_states(self, memory: Prompts, active: ActiveCaptions, inputs: Tensor) -> Tensor:
        """Return the last layer's output for the padded captions `inputs` [N, longest]."""
        return self._continue(memory, active, self.read(inputs), self.start(memory, active))[0]

    def _hidden_states_in_groups(self, memory: Prompts, captions: Captions, inputs: Tensor) -> Tensor:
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
