"""The language part of a pretrained vision-language model as a decoder, tuned with LoRA (Hu et al., 2021).

The base model stays frozen, and is left out of checkpoints and saved models. The prompt, which contains the
image's tokens, goes through the model once per image. All captions and beams of that image reuse its keys and
values.

Without `adapt_prompt`, the adapters start at the prompt's last token: Activated LoRA (Greenewald et al.,
2025). Training then needs no gradient through the image's tokens, and reads each prompt once for all epochs.
"""

import hashlib
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from topicap.models.decoder import Decoder, Images, Prediction, Sizes, State, Step
from topicap.models.kernels.captions import ActiveCaptions, Captions
from topicap.models.settings import LORA_TARGETS, PretrainedSettings
from topicap.models.vlm.base import load_subwords, open_family
from topicap.models.vlm.llama import Lora
from topicap.runtime.devices import send
from topicap.runtime.matmul import matmul_dtype
from topicap.text.tokenizers import MAX_SUBWORDS, MAX_TOKENS

MAX_PROMPT_CACHE_BYTES = 1_200_000_000  # the prompts of about 370 images, for SmolVLM-500M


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
    prompt_end: Tensor  # the prompt's last token

    def __init__(self, settings: PretrainedSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        assert sizes.base
        family, self.tokenizer = open_family(sizes.base), load_subwords(sizes.base)
        lora = Lora(settings.rank, settings.dropout, LORA_TARGETS[settings.layers])
        self.language, self.output_layer = family.language_model(lora)
        self.image_token, self.adapts_prompt = family.image_token_id, settings.adapt_prompt
        self.instruction = settings.prompt
        self.usual_prompt = self.tokenizer.encode_template(family.prompt(settings.prompt))
        # Find what the chat template puts before and after any text. Each of these texts is a single token.
        one, other = (self.tokenizer.encode_template(family.prompt(text)) for text in ("a", "b"))
        place = next(n for n, (this, that) in enumerate(zip(one, other, strict=True)) if this != that)
        self.before_text, self.after_text = one[:place], one[place + 1 :]
        self.register_buffer("prompt_end", torch.tensor(one[-1]), persistent=False)
        self.prompt_cache: dict[bytes, Tensor] | None = None  # by a hash of the prompt and the image
        self.prompt_cache_bytes = 0

    def enable_encoder_cache(self) -> None:
        if not self.adapts_prompt:
            self.prompt_cache = {}

    def encode(self, images: Images) -> Prompts:
        """Return the keys and values of the prompt without its last token, which the first step reads."""
        texts = images.prompts or [None] * len(images)
        prompts = [torch.tensor(self._prompt_ids(text)[:-1]) for text in texts]
        if self.prompt_cache is not None and images.regions.is_cpu:  # a GPU recomputes them instead
            each = [self._cached_prefill(*pair) for pair in zip(prompts, images.regions, strict=True)]
            padded = pad_sequence(each, batch_first=True).to(matmul_dtype(images.regions))
            cache = tuple(padded.permute(2, 0, 3, 1, 4))
        else:  # attention is causal, so no token reads the padding
            padded = pad_sequence(prompts, batch_first=True, padding_value=self.after_text[-1])
            cache = self._prefill(send(padded, images.regions.device), images.regions)
        lengths = torch.tensor([len(ids) for ids in prompts])
        return Prompts(cache, send(lengths, images.regions.device) if lengths.min() < lengths.max() else None)

    def _prefill(self, prompts: Tensor, regions: Tensor) -> State:
        embedded = self.read(prompts).masked_scatter((prompts == self.image_token)[:, :, None], regions)
        return self.language.prefill(embedded, self.adapts_prompt)

    def _cached_prefill(self, prompt: Tensor, regions: Tensor) -> Tensor:
        """Return one image's keys and values as [tokens, 2 × layers, heads, width], in half precision.

        They are rounded and computed for one image whether or not they are cached. So neither the cache's
        limit nor an interruption changes the result of training.
        """
        assert self.prompt_cache is not None
        key = hashlib.sha256(prompt.numpy().tobytes() + regions.numpy().tobytes()).digest()
        if key in self.prompt_cache:
            return self.prompt_cache[key]
        cache = torch.cat(self._prefill(prompt[None], regions)).permute(2, 0, 1, 3).half().contiguous()
        if self.prompt_cache_bytes + cache.nbytes <= MAX_PROMPT_CACHE_BYTES:
            self.prompt_cache[key] = cache
            self.prompt_cache_bytes += cache.nbytes
        return cache

    def _prompt_ids(self, text: str | None) -> list[int]:
        """Return the token ids of a prompt. Text that looks like a special token is ordinary text."""
        if text is None or text == self.instruction:
            return self.usual_prompt
        return [*self.before_text, *self.tokenizer.encode_text(text), *self.after_text]

    def read(self, words: Tensor) -> Tensor:
        return self.language.embed(words)

    def logits(self, output: Tensor) -> Tensor:
        return self.output_layer(output)

    def _continue(
        self, memory: Prompts, active: ActiveCaptions, embedded: Tensor, state: State
    ) -> tuple[Tensor, State]:
        """Read more tokens of the captions, which follow their own prompt and skip its padding."""
        cached = state[0].shape[2]
        places = torch.arange(cached + embedded.shape[1], device=embedded.device)
        positions, mask = places[None, cached:], (places <= places[cached:, None])[None]
        if memory.lengths is not None:
            lengths = active.of_image(memory.lengths)[:, None]
            positions = positions - memory.width + lengths
            mask = mask & ((places < lengths) | (places >= memory.width))[:, None]
        return self.language(embedded, state, positions, mask)

    def start(self, memory: Prompts, active: ActiveCaptions) -> State:
        return tuple(map(active.of_image, memory.cache))

    def step(self, memory: Prompts, active: ActiveCaptions, word: Tensor, state: State) -> Step:
        if state[0].shape[2] == memory.width:  # the first step reads the prompt's last token
            word = self.read(self.prompt_end).expand_as(word)
        output, state = self._continue(memory, active, word[:, None], state)
        return Step(output[:, 0], state)

    def forward(self, memory: Prompts, captions: Captions) -> Prediction:
        inputs = captions.padded(torch.where(captions.position == 0, self.prompt_end, captions.inputs))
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
