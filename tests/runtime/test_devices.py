import pytest
import torch

from topicap.runtime.devices import choose_device


@pytest.mark.parametrize(("wanted", "chosen"), [("auto", "cpu"), ("mps", "mps")])
def test_a_mac_uses_mps_only_on_request(monkeypatch, wanted, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_device(wanted).type == chosen
