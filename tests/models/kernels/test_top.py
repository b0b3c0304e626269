import pytest
import torch

from topicap.models.kernels.top import top


@pytest.mark.parametrize("words", [100, 2048, 9488])
def test_it_is_topk(words):
    scores = torch.randn(6, words, generator=torch.Generator().manual_seed(0))
    scores[0, -5:] += 10  # among the words that fill no group
    scores[1, ::256] += 10  # all in one group
    scores[2, 1] = -torch.inf
    torch.testing.assert_close(tuple(top(scores, 5)), tuple(scores.topk(5)), atol=0, rtol=0)
