"""The 8-bit linear layer, against the exact product."""

import pytest
import torch
import torch.nn.functional as F

from topicap.runtime import processor
from topicap.runtime.int8 import Int8Linear, int8_is_faster

pytestmark = pytest.mark.skipif(not processor.has_avx2(), reason="int8 is used only on x86 CPUs with AVX2")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def error(inputs, weight):
    """Return the error relative to how much the exact outputs differ between tokens."""
    bias = torch.randn(len(weight))
    exact = F.linear(inputs, weight, bias)
    return (Int8Linear(weight, bias)(inputs) - exact).norm() / (exact - exact.mean(1, keepdim=True)).norm()


@pytest.mark.parametrize("width", [256, 48, 7])
def test_the_error_is_under_two_percent_at_any_width(width):
    assert 0 < error(torch.randn(2, 50, width), torch.randn(96, width)) < 0.02


def test_a_large_constant_channel_and_a_large_varying_one_do_not_drown_the_others():
    inputs, weight = torch.randn(1, 50, 256), torch.randn(96, 256)
    inputs[:, :, 3] += 500
    inputs[:, :, 70] *= 30
    weight[:, 70] /= 30
    assert error(inputs, weight) < 0.1


def test_the_largest_values_do_not_overflow():
    inputs, weight = torch.zeros(1, 2, 64), torch.zeros(16, 64)
    inputs[0, 0, ::32], inputs[0, 1, ::32], weight[:, ::32] = 1, -1, 1  # rotated, every value is the largest
    assert error(inputs, weight) < 1e-4


def test_an_image_does_not_depend_on_its_batch_and_a_blank_one_is_exact():
    weight, bias, inputs = torch.randn(96, 64), torch.randn(96), torch.randn(3, 50, 64)
    inputs[2] = 1
    layer = Int8Linear(weight, bias)
    assert torch.equal(layer(inputs)[1], layer(inputs[1:2])[0])
    torch.testing.assert_close(layer(inputs)[2], F.linear(inputs[2], weight, bias))


@pytest.mark.parametrize("has_bf16", [False, True])
def test_it_is_chosen_only_on_a_cpu_without_bf16(monkeypatch, has_bf16):
    monkeypatch.setattr(processor, "has_bf16", lambda: has_bf16)
    assert int8_is_faster(torch.device("cpu")) != has_bf16
    assert not int8_is_faster(torch.device("cuda"))
