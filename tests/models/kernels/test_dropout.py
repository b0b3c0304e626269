import pytest
import torch

from topicap.models.kernels.dropout import Dropout


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_it_drops_its_share_of_every_column_and_scales_the_rest(p, dtype):
    torch.manual_seed(0)
    values = torch.ones(4, 50_001, dtype=dtype).T.requires_grad_()
    dropped = Dropout(p)(values)
    assert (dropped == 0).double().mean(0).tolist() == pytest.approx([p] * 4, abs=0.01)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - p)], rel=1e-3)
    assert torch.equal(torch.autograd.grad(dropped.sum(), values)[0], dropped)


def test_neighbours_are_independent():
    torch.manual_seed(0)
    together = torch.corrcoef(Dropout(0.3)(torch.ones(50_000, 5)).T)
    assert (together - torch.eye(5)).abs().max() < 0.02


def test_it_follows_the_seed_and_rests_in_evaluation():
    values, layer, results = torch.ones(3, 33), Dropout(0.5), []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        results.append(layer(values))
    assert torch.equal(results[0], results[1]) and not torch.equal(results[0], results[2])
    assert torch.equal(layer.eval()(values), values)
