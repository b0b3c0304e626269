import pytest
import torch

from topicap.models.kernels import ops
from topicap.models.kernels.ops import Dropout, reciprocal_and_ratio, top


def test_additive_scores_in_blocks_are_those_of_the_whole_table(monkeypatch):
    monkeypatch.setattr(ops, "CACHE_ELEMENTS", 2 * 3 * 4 * 6)
    keys, queries, score = torch.randn(5, 4, 6), torch.randn(5, 3, 6), torch.nn.Linear(6, 1)
    whole = ops.additive_scores(keys, queries, score)
    with torch.no_grad():
        torch.testing.assert_close(ops.additive_scores(keys, queries, score), whole)


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_dropout_drops_its_share_of_every_column_and_scales_the_rest(p, dtype):
    torch.manual_seed(0)
    values = torch.ones(4, 50_001, dtype=dtype).T.requires_grad_()
    dropped = Dropout(p)(values)
    assert (dropped == 0).double().mean(0).tolist() == pytest.approx([p] * 4, abs=0.01)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - p)], rel=1e-3)
    assert torch.equal(torch.autograd.grad(dropped.sum(), values)[0], dropped)


def test_dropouts_neighbours_are_independent():
    torch.manual_seed(0)
    together = torch.corrcoef(Dropout(0.3)(torch.ones(50_000, 5)).T)
    assert (together - torch.eye(5)).abs().max() < 0.02


def test_dropout_follows_the_seed_and_rests_in_evaluation():
    values, layer, results = torch.ones(3, 33), Dropout(0.5), []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        results.append(layer(values))
    assert torch.equal(results[0], results[1]) and not torch.equal(results[0], results[2])
    assert torch.equal(layer.eval()(values), values)


def test_ratio_values_and_gradients():
    both = (torch.rand(2, 3, 8, dtype=torch.float64) + 0.1).requires_grad_()
    torch.testing.assert_close(reciprocal_and_ratio(both), (1 / both[..., :4], both[..., 4:] / both[..., :4]))
    assert torch.autograd.gradcheck(reciprocal_and_ratio, both)


@pytest.mark.parametrize("words", [100, 2048, 9488])
def test_top_is_topk(words):
    scores = torch.randn(6, words, generator=torch.Generator().manual_seed(0))
    scores[0, -5:] += 10  # among the words that fill no group
    scores[1, ::256] += 10  # all in one group
    scores[2, 1] = -torch.inf
    torch.testing.assert_close(tuple(top(scores, 5)), tuple(scores.topk(5)), atol=0, rtol=0)
