"""The Llama language model (Touvron et al., 2023), frozen, with LoRA adapters (Hu et al., 2021).

Shapes: N sequences, T new tokens in each, S tokens in each including the cached ones.
"""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from topicap.models.decoder import State
from topicap.models.vlm.checkpoint import FrozenLinear, Weights, with_prefix

# The values that transformers assumes where a config has none.
DEFAULTS = {
    "attention_bias": False,
    "hidden_act": "silu",
    "hidden_size": 4096,
    "mlp_bias": False,
    "model_type": "llama",
    "num_attention_heads": 32,
    "num_hidden_layers": 32,
    "rms_norm_eps": 1e-6,
    "rope_theta": 10_000.0,
}
ROPE_TYPES = ("default", "llama3")
LORA_SCALE = 2  # LoRA's alpha divided by its rank


class Lora(NamedTuple):
    rank: int
    dropout: float
    targets: Collection[str]  # the layers that get adapters, such as `q_proj`


class Llama(nn.Module):
    """The model without its output layer. Its parameters are the adapters, named as `peft` names them."""

    embeddings: Tensor
    frequencies: Tensor

    def __init__(self, config: dict[str, Any], weights: Weights, lora: Lora) -> None:
        super().__init__()
        head_width = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
        self.register_buffer("embeddings", weights("embed_tokens.weight"), persistent=False)
        self.register_buffer("frequencies", _rope_frequencies(config, head_width), persistent=False)
        self.layers = nn.ModuleList(
            Layer(config, with_prefix(weights, f"layers.{n}"), lora, head_width)
            for n in range(config["num_hidden_layers"])
        )
        self.norm = RMSNorm(config, weights("norm.weight"))

    def embed(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, self.embeddings).float()

    def prefill(self, hidden: Tensor, adapted: bool) -> State:
        """Return each layer's keys and values for embedded prompts [N, T, width]."""
        rotation = self._rotation(torch.arange(hidden.shape[1], device=hidden.device)[None])
        cache: list[Tensor] = []
        for layer in self.layers[:-1]:
            hidden, keys, values = layer(hidden, rotation, (), None, adapted)
            cache += keys, values
        last: Any = self.layers[-1]  # nothing reads its output
        return (*cache, *last.self_attn.keys_and_values(last.attention_norm(hidden), rotation, adapted))

    def forward(self, hidden: Tensor, cache: State, positions: Tensor, mask: Tensor) -> tuple[Tensor, State]:
        """Read more embedded tokens [N, T, width], and return their outputs and the extended cache.

        `positions` is [N or 1, T]. `mask` is [N or 1, T, S], and is true where a token may attend.
        """
        rotation = self._rotation(positions)
        extended: list[Tensor] = []
        for n, layer in enumerate(self.layers):
            hidden, keys, values = layer(hidden, rotation, cache[2 * n : 2 * n + 2], mask[:, None], True)
            extended += keys, values
        return self.norm(hidden), tuple(extended)

    def _rotation(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the factors [N, 1, T, head width] of a vector, and of the same with its halves swapped."""
        angles = positions[:, None, :, None] * self.frequencies
        return torch.cat([angles.cos(), angles.cos()], 3), torch.cat([-angles.sin(), angles.sin()], 3)


class Layer(nn.Module):
    def __init__(self, config: dict[str, Any], weights: Weights, lora: Lora, head_width: int) -> None:
        super().__init__()
        self.attention_norm = RMSNorm(config, weights("input_layernorm.weight"))
        self.self_attn = Attention(with_prefix(weights, "self_attn"), lora, head_width)
        self.mlp_norm = RMSNorm(config, weights("post_attention_layernorm.weight"))
        self.mlp = MLP(with_prefix(weights, "mlp"), lora)

    def forward(
        self, hidden: Tensor, rotation: tuple[Tensor, Tensor], past: State, mask: Tensor | None, adapted: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        attended, keys, values = self.self_attn(self.attention_norm(hidden), rotation, past, mask, adapted)
        hidden = hidden + attended
        return hidden + self.mlp(self.mlp_norm(hidden), adapted), keys, values


class Attention(nn.Module):
    """Causal attention with rotary positions, in which several query heads share their keys and values."""

    def __init__(self, weights: Weights, lora: Lora, head_width: int) -> None:
        super().__init__()
        self.head_width = head_width
        self.q_proj, self.k_proj, self.v_proj, self.o_proj = (
            AdaptedLinear(name, weights, lora) for name in ("q_proj", "k_proj", "v_proj", "o_proj")
        )

    def keys_and_values(
        self, hidden: Tensor, rotation: tuple[Tensor, Tensor], adapted: bool
    ) -> tuple[Tensor, Tensor]:
        keys, values = self._heads(self.k_proj(hidden, adapted)), self._heads(self.v_proj(hidden, adapted))
        return _rotate(keys, rotation), values

    def forward(
        self, hidden: Tensor, rotation: tuple[Tensor, Tensor], past: State, mask: Tensor | None, adapted: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        queries = _rotate(self._heads(self.q_proj(hidden, adapted)), rotation)
        keys, values = self.keys_and_values(hidden, rotation, adapted)
        if past:
            keys, values = torch.cat([past[0], keys], 2), torch.cat([past[1], values], 2)
        attended = F.scaled_dot_product_attention(
            queries, keys, values, mask, is_causal=mask is None, enable_gqa=True
        )
        return self.o_proj(attended.transpose(1, 2).flatten(2), adapted), keys, values

    def _heads(self, vectors: Tensor) -> Tensor:
        return vectors.unflatten(2, (-1, self.head_width)).transpose(1, 2)  # [N, heads, T, head width]


class MLP(nn.Module):
    def __init__(self, weights: Weights, lora: Lora) -> None:
        super().__init__()
        self.gate_proj, self.up_proj, self.down_proj = (
            AdaptedLinear(name, weights, lora) for name in ("gate_proj", "up_proj", "down_proj")
        )

    def forward(self, hidden: Tensor, adapted: bool) -> Tensor:
        gated = F.silu(self.gate_proj(hidden, adapted)) * self.up_proj(hidden, adapted)
        return self.down_proj(gated, adapted)


class AdaptedLinear(nn.Module):
    """A frozen layer W that, if it is one of LoRA's targets, computes W x + scale · B A x."""

    def __init__(self, name: str, weights: Weights, lora: Lora) -> None:
        super().__init__()
        self.base = FrozenLinear(weights(f"{name}.weight"))
        self.has_adapter, self.dropout = name in lora.targets, lora.dropout
        if self.has_adapter:
            outputs, inputs = self.base.weight.shape
            down, up = nn.Linear(inputs, lora.rank, bias=False), nn.Linear(lora.rank, outputs, bias=False)
            nn.init.zeros_(up.weight)
            self.lora_A, self.lora_B = nn.ModuleDict({"default": down}), nn.ModuleDict({"default": up})

    def forward(self, inputs: Tensor, adapted: bool) -> Tensor:
        outputs = self.base(inputs)
        if not (adapted and self.has_adapter):
            return outputs
        reduced = self.lora_A["default"](F.dropout(inputs, self.dropout, self.training))
        return outputs.add(self.lora_B["default"](reduced), alpha=LORA_SCALE)


class RMSNorm(nn.Module):
    weight: Tensor

    def __init__(self, config: dict[str, Any], weight: Tensor) -> None:
        super().__init__()
        self.eps = config["rms_norm_eps"]
        self.register_buffer("weight", weight.float(), persistent=False)

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden * torch.rsqrt(hidden.square().mean(-1, keepdim=True) + self.eps) * self.weight


def _rotate(vectors: Tensor, rotation: tuple[Tensor, Tensor]) -> Tensor:
    """Apply the rotary position embedding (Su et al., 2021)."""
    cosines, sines = rotation
    swapped = vectors.roll(vectors.shape[3] // 2, 3)
    return torch.addcmul(vectors * cosines, swapped, sines).to(vectors.dtype)


def rope_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of the rotary embedding. Versions 4 and 5 of transformers save them differently."""
    saved = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return {"rope_type": saved.get("type", "default"), "rope_theta": config["rope_theta"]} | saved


def _rope_frequencies(config: dict[str, Any], head_width: int) -> Tensor:
    rope = rope_settings(config)
    frequencies = 1 / rope["rope_theta"] ** (torch.arange(0, head_width, 2) / head_width)
    if rope["rope_type"] == "llama3":  # it slows the low frequencies, and blends those in between
        turns = frequencies * rope["original_max_position_embeddings"] / (2 * math.pi)
        kept = (turns - rope["low_freq_factor"]) / (rope["high_freq_factor"] - rope["low_freq_factor"])
        frequencies = torch.lerp(frequencies / rope["factor"], frequencies, kept.clamp(0, 1))
    return frequencies
