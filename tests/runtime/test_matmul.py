"""Each library's products against torch's own, whichever of them this CPU would choose."""

import pytest
import torch
import torch.nn.functional as F

from topicap.runtime import matmul, processor

pytestmark = pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="needs torch for x86")


@pytest.fixture(autouse=True)
def cpu(monkeypatch):
    """Say what kind of CPU this is. Small products take the same routes as large ones."""
    monkeypatch.setattr(matmul, "MIN_MULTIPLICATIONS", 1)
    monkeypatch.setattr(matmul, "MIN_PACKED_WEIGHT", 1)
    return lambda words: monkeypatch.setattr(processor, "_description", lambda: frozenset(words.split()))


@pytest.mark.parametrize(
    ("words", "for_fp32", "for_bf16"),
    [
        ("GenuineIntel avx512f", "mkl", None),
        ("GenuineIntel avx512f amx_bf16", "mkl", "onednn"),
        ("AuthenticAMD avx512f avx512_bf16", "onednn", "onednn"),
        ("AuthenticAMD avx2", None, None),
    ],
)
def test_the_library_follows_from_the_cpu(cpu, words, for_fp32, for_bf16):
    cpu(words)
    types = (torch.float32, torch.bfloat16, torch.float64)
    assert [matmul.library(dtype) for dtype in types] == [for_fp32, for_bf16, None]


@pytest.mark.parametrize("bias", [True, False])
def test_onednns_product_and_gradients_are_torchs(cpu, bias):
    cpu("AuthenticAMD avx512f")
    network = torch.nn.Sequential(torch.nn.Linear(33, 20, bias))
    inputs, to_outputs = torch.randn(3, 33, 7).mT.requires_grad_(), torch.randn(3, 7, 20)

    def results():
        outputs = network(inputs)
        return outputs, *torch.autograd.grad(outputs, [inputs, *network.parameters()], to_outputs)

    expected = results()
    matmul.use_fastest_matmul(network)
    assert "OneDNN" in results()[0].grad_fn.name()
    torch.testing.assert_close(results(), expected)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("words", "dtype"),
    [("GenuineIntel", torch.float32), ("avx512f", torch.float32), ("avx512_bf16", torch.bfloat16)],
)
def test_a_packed_weight_serves_any_number_of_inputs(cpu, words, dtype, transposed):
    if dtype == torch.bfloat16 and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        pytest.skip("oneDNN has no bf16 for this CPU")
    cpu(words)
    weight, bias = (torch.randn(600, 600) / 25).to(dtype)[:, :530], torch.randn(600).to(dtype)
    weight = weight.T.contiguous().T if transposed else weight.contiguous()
    fixed = matmul.FixedLinear(weight, bias)
    for count in (50, 50, 49, 1, 0, 7, 300):
        inputs = torch.randn(count, 530).to(dtype)
        tolerance = 1e-4 if dtype == torch.float32 else 0.05
        torch.testing.assert_close(fixed(inputs), F.linear(inputs, weight, bias), atol=tolerance, rtol=0)
    assert fixed.packed is not None


@pytest.mark.parametrize("rows", [255, 256, 300, 1500])
def test_padding_a_bf16_product_changes_neither_it_nor_its_gradients(rows):
    torch.manual_seed(0)
    inputs, weight = torch.randn(rows, 8, requires_grad=True), torch.randn(5, 8, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        results = [product(inputs, weight) for product in (matmul.linear, F.linear)]
        assert len({n + matmul.spare_rows(n, weight) for n in range(1024, 2048)}) == 17
    torch.testing.assert_close(*results)
    torch.testing.assert_close(
        *(torch.autograd.grad(r.square().sum(), [inputs, weight]) for r in results), rtol=0.02, atol=0.1
    )
