"""Where torch lacks a private operator, public operators give the same values and gradients."""

from contextlib import contextmanager

import pytest
import torch

from benchmarks.launches import as_on_a_gpu
from topicap.models.kernels.ops import Dropout, gru_cell, lstm_cell
from topicap.runtime import matmul, processor
from topicap.runtime.matmul import has_operators


class NamespaceWithout:
    def __init__(self, namespace, missing):
        self.namespace, self.missing = namespace, missing

    def __getattr__(self, name):
        if name == self.missing:
            raise AttributeError(name)
        return getattr(self.namespace, name)


@contextmanager
def torch_without(name):
    """Remove an operator from `torch.ops`, so that calling it fails as in a torch that lacks it."""
    namespace, operator = name.split("::")
    assert has_operators(name), f"torch {torch.__version__} has no {name}, so its fast path is never taken"
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch.ops, namespace, NamespaceWithout(getattr(torch.ops, namespace), operator))
            has_operators.cache_clear()
            yield
    finally:
        has_operators.cache_clear()


@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="needs torch for x86")
@pytest.mark.parametrize(
    ("cpu", "operator"),
    [
        ("GenuineIntel", "mkl::_mkl_linear"),
        ("GenuineIntel", "mkl::_mkl_reorder_linear_weight"),
        ("AuthenticAMD avx512f", "mkldnn::_linear_pointwise"),
        ("AuthenticAMD avx512f", "mkldnn::_reorder_linear_weight"),
    ],
)
def test_matrix_products_are_the_same_without(operator, cpu, monkeypatch):
    monkeypatch.setattr(processor, "_description", lambda: frozenset(cpu.split()))
    torch.manual_seed(0)
    inputs = torch.randn(16, 1024, requires_grad=True)
    weight, bias = (torch.randn(512, 1024) / 32).requires_grad_(), torch.randn(512, requires_grad=True)

    def results():
        outputs = matmul.linear(inputs, weight, bias)
        gradients = torch.autograd.grad(outputs.sin().sum(), [inputs, weight, bias])
        with torch.no_grad():
            fixed = matmul.FixedLinear(weight, bias)
            return [outputs, *gradients, fixed(inputs), fixed(inputs)], fixed.packed is not None

    expected, was_packed = results()
    with torch_without(operator):
        found, is_packed = results()
    assert was_packed and not is_packed
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("operator", "cell", "gates"),
    [
        ("aten::_thnn_fused_lstm_cell", lambda *operands: torch.cat(lstm_cell(*operands)), 4),
        ("aten::_thnn_fused_gru_cell", gru_cell, 3),
    ],
)
def test_recurrent_cells_on_the_gpus_route_are_the_same_without(operator, cell, gates):
    torch.manual_seed(0)
    operands = [torch.randn(6, width, requires_grad=True) for width in (5 * gates, 5 * gates, 5)]

    def results():
        with as_on_a_gpu() as counter:
            state = cell(*operands)
            return [state, *torch.autograd.grad(state.sin().sum(), operands)], counter.launches

    expected, fused_launches = results()
    with torch_without(operator):
        found, launches = results()
    assert launches > fused_launches
    torch.testing.assert_close(found, expected)


def test_dropout_on_the_gpus_route_works_without_the_fused_kernel(monkeypatch):
    torch.manual_seed(0)
    with torch_without("aten::native_dropout"), as_on_a_gpu():
        monkeypatch.delattr(torch, "native_dropout")
        dropped = Dropout(0.25)(torch.ones(20_000))
    assert dropped.unique().tolist() == pytest.approx([0, 4 / 3])
    assert (dropped == 0).float().mean().item() == pytest.approx(0.25, abs=0.02)
