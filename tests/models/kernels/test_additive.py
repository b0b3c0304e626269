import torch

from topicap.models.kernels import additive


def test_scores_in_blocks_are_those_of_the_whole_table(monkeypatch):
    monkeypatch.setattr(additive, "BLOCK", 2 * 3 * 4 * 6)
    keys, queries, score = torch.randn(5, 4, 6), torch.randn(5, 3, 6), torch.nn.Linear(6, 1)
    whole = additive.additive_scores(keys, queries, score)
    with torch.no_grad():
        torch.testing.assert_close(additive.additive_scores(keys, queries, score), whole)
