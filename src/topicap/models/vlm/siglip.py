"""SigLIP's vision transformer (Zhai et al., 2023), frozen and without its pooling head."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from topicap.models.vlm.checkpoint import FrozenLinear, Weights, with_prefix
from topicap.runtime.int8 import Int8Linear

# The values that transformers assumes where a config has none.
DEFAULTS = {
    "hidden_act": "gelu_pytorch_tanh",
    "image_size": 224,
    "layer_norm_eps": 1e-6,
    "num_attention_heads": 16,
    "num_hidden_layers": 12,
    "patch_size": 32,
}


class Siglip(nn.Module):
    """Maps pixels [B, 3, size, size] to a vector for each patch, [B, patches, width]."""

    positions: Tensor

    def __init__(self, config: dict[str, Any], weights: Weights) -> None:
        super().__init__()
        self.patch_size = config["patch_size"]
        patches = with_prefix(weights, "embeddings.patch_embedding")
        self.embed = FrozenLinear(patches("weight").flatten(1), patches("bias"))
        positions = weights("embeddings.position_embedding.weight").float()
        self.register_buffer("positions", positions, persistent=False)
        self.layers = nn.ModuleList(
            Layer(config, with_prefix(weights, f"encoder.layers.{n}"))
            for n in range(config["num_hidden_layers"])
        )
        self.norm = LayerNorm(config, with_prefix(weights, "post_layernorm"))

    def forward(self, pixels: Tensor) -> Tensor:
        patches = F.unfold(pixels.contiguous(), self.patch_size, stride=self.patch_size).mT.contiguous()
        hidden = self.embed(patches) + self.positions
        for layer in self.layers:
            hidden = layer(hidden)
        return self.norm(hidden)

    def use_int8(self) -> None:
        """Replace the layers' matmuls, which take three quarters of the time, with 8-bit ones."""
        for layer in self.layers:
            for name, child in list(layer.named_children()):
                if isinstance(child, FrozenLinear):
                    assert child.bias is not None
                    setattr(layer, name, Int8Linear(child.weight, child.bias))


class Layer(nn.Module):
    def __init__(self, config: dict[str, Any], weights: Weights) -> None:
        super().__init__()

        def joined(*names: str) -> nn.Module:
            return FrozenLinear(
                torch.cat([weights(f"{name}.weight") for name in names]),
                torch.cat([weights(f"{name}.bias") for name in names]),
            )

        self.heads = config["num_attention_heads"]
        self.attention_norm = LayerNorm(config, with_prefix(weights, "layer_norm1"))
        self.to_qkv = joined("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")
        self.from_heads = joined("self_attn.out_proj")
        self.mlp_norm = LayerNorm(config, with_prefix(weights, "layer_norm2"))
        self.up, self.down = joined("mlp.fc1"), joined("mlp.fc2")

    def forward(self, hidden: Tensor) -> Tensor:
        qkv = self.to_qkv(self.attention_norm(hidden)).unflatten(2, (3, self.heads, -1))
        attended = F.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4))
        hidden = hidden + self.from_heads(attended.transpose(1, 2).flatten(2))
        return hidden + self.down(gelu(self.up(self.mlp_norm(hidden))))


def gelu(inputs: Tensor) -> Tensor:
    """Return GELU's tanh approximation. In fp32, torch's own takes twice as long as this form of it."""
    if inputs.dtype != torch.float32 or not inputs.is_cpu:
        return F.gelu(inputs, approximate="tanh")
    scale = 2 * math.sqrt(2 / math.pi)  # (1 + tanh(z)) / 2 is sigmoid(2 z)
    gate = torch.addcmul(inputs.new_tensor(scale), inputs, inputs, value=0.044715 * scale)
    return gate.mul_(inputs).sigmoid_().mul_(inputs)


class LayerNorm(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, config: dict[str, Any], weights: Weights) -> None:
        super().__init__()
        self.eps = config["layer_norm_eps"]
        self.register_buffer("weight", weights("weight").float(), persistent=False)
        self.register_buffer("bias", weights("bias").float(), persistent=False)

    def forward(self, hidden: Tensor) -> Tensor:
        return F.layer_norm(hidden, self.weight.shape, self.weight, self.bias, self.eps)
