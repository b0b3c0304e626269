import torch

from topicap.models.kernels.ratio import reciprocal_and_ratio


def test_its_values_and_gradients():
    both = (torch.rand(2, 3, 8, dtype=torch.float64) + 0.1).requires_grad_()
    torch.testing.assert_close(reciprocal_and_ratio(both), (1 / both[..., :4], both[..., 4:] / both[..., :4]))
    assert torch.autograd.gradcheck(reciprocal_and_ratio, both)
