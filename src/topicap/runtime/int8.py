"""A frozen linear layer that multiplies in 8-bit integers, for a vision transformer on an x86 CPU.

Rounding such a network's activations directly is inaccurate, because a few of their channels are far larger
than the rest. Two steps prevent that, and neither needs calibration images:

1. An image's mean activation goes through the exact weights, and only the deviations from it are rounded.
2. Activations and weights are rotated by the same Hadamard matrix, which spreads a large channel over its
   neighbours and leaves their product unchanged (Ashkboos et al., 2024, "QuaRot").

Each image is rounded by itself, so its result does not depend on the rest of its batch.
"""

import math

import torch
from torch import Tensor, nn

from topicap.runtime import processor
from topicap.runtime.matmul import has_operators

ROTATED_CHANNELS = 32  # a larger rotation costs more, and is hardly more accurate
MAX_ACTIVATION = 127
MAX_WEIGHT = 63  # without VNNI, a CPU adds pairs of products in 16 bits, which larger weights would overflow
ZERO_POINT = 128  # oneDNN takes unsigned activations


def int8_is_faster(device: torch.device) -> bool:
    """Return whether `Int8Linear` should replace floats: on a CPU that has AVX2, but no fast bf16."""
    return (
        device.type == "cpu"
        and processor.has_avx2()
        and not processor.has_bf16()
        and torch.backends.mkldnn.is_available()
        and has_operators("onednn::qlinear_prepack", "onednn::qlinear_pointwise")
    )


class Int8Linear(nn.Module):
    """Maps [images, tokens, inputs] to [images, tokens, outputs], with an error of 1% to 2%."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.weight, self.bias = weight.float(), bias.float()
        self.rotation = _hadamard(math.gcd(weight.shape[1], ROTATED_CHANNELS))
        rounded, scales = self._round(self.weight, MAX_WEIGHT)
        self.packed = torch.ops.onednn.qlinear_prepack(rounded, None)
        self.scales, self.zero_points = scales.flatten(), torch.zeros(len(weight), dtype=torch.long)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = [self._of_image(tokens) for tokens in inputs]
        return outputs[0][None] if len(outputs) == 1 else torch.stack(outputs)

    def _of_image(self, tokens: Tensor) -> Tensor:
        mean = tokens.mean(0)
        rounded, scales = self._round(tokens - mean, MAX_ACTIVATION)
        unsigned = rounded.view(torch.uint8).bitwise_xor_(ZERO_POINT)
        weights = self.packed, self.scales, self.zero_points
        products = torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, ZERO_POINT, *weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(torch.addmv(self.bias, self.weight, mean), products, scales, out=products)

    def _round(self, vectors: Tensor, limit: int) -> tuple[Tensor, Tensor]:
        """Rotate vectors [N, inputs], and return them as integers up to ±`limit`, and scales [N, 1]."""
        rotated = (vectors.reshape(-1, len(self.rotation)) @ self.rotation).view(vectors.shape)
        largest = torch.maximum(rotated.amax(1, keepdim=True), -rotated.amin(1, keepdim=True))
        scales = largest.clamp_(min=1e-20) / limit
        return rotated.mul_(1 / scales).round_().to(torch.int8), scales


def _hadamard(size: int) -> Tensor:
    """Return the orthonormal Hadamard matrix whose size is this power of two."""
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix / math.sqrt(size)
