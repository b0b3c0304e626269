import csv
from contextlib import suppress
from dataclasses import replace

import pytest
import torch
from torch import nn

from topicap.io.errors import InputError
from topicap.runtime import devices
from topicap.training.loop import TrainingSetup, train
from topicap.training.task import Task


class Killed(BaseException):
    pass


class Regression(Task):
    examples, batch_size, epochs, criterion, clip_value = 22, 5, 3, "val_score", 0.5

    def __init__(self, scores=(1, 2, 3), die_at=None, blow_up_at=None):
        self.module = nn.Sequential(nn.Linear(3, 8), nn.Dropout(0.5), nn.Linear(8, 1))
        self.scores, self.die_at, self.blow_up_at = scores, die_at, blow_up_at
        self.seen, self.saved, self.epoch = [], [], 0

    def learning_rate(self, epoch, curve, step=None):
        self.epoch = epoch
        return 0.1 / (1 + len(curve))

    def load(self, examples, rng):
        return examples, torch.tensor(rng.normal(size=(len(examples), 3)), dtype=torch.float32)

    def losses(self, batch, epoch, device):
        assert self.module.training
        if len(self.seen) == self.die_at:
            raise Killed
        scale = torch.nan if len(self.seen) == self.blow_up_at else 1
        inputs = batch[1].to(device)
        self.seen.append(batch[0])
        return {"loss": scale * (self.module(inputs)[:, 0] - inputs.sum(1)).square().mean()}

    def validate(self):
        assert not self.module.training
        return {"val_score": self.scores[self.epoch]}

    def save_best(self):
        self.saved.append(self.epoch)


def run_in(folder, **changes):
    return replace(
        TrainingSetup(7, torch.device("cpu"), torch.float32, folder / "checkpoint.pt", 0), **changes
    )


def trained(run, **options):
    tasks = []
    with suppress(Killed):
        train(lambda: tasks.append(Regression(**options)) or tasks[0], run)
    return tasks[0]


def test_each_epoch_sees_every_example_once_in_a_new_order(tmp_path):
    seen = trained(run_in(tmp_path)).seen
    epochs = [[example for batch in seen[at : at + 5] for example in batch] for at in (0, 5, 10)]
    assert all(sorted(epoch) == list(range(22)) for epoch in epochs)
    assert epochs[0] != epochs[1] != epochs[2]


def test_a_short_epoch_is_a_fresh_draw(tmp_path, monkeypatch):
    monkeypatch.setattr(Regression, "epoch_examples", 8)
    seen = trained(run_in(tmp_path)).seen
    assert [len(batch) for batch in seen] == [5, 3] * 3 and {*seen[0], *seen[1]} != {*seen[2], *seen[3]}


def test_the_curve_is_written_and_a_worse_epoch_never_replaces_the_best(tmp_path):
    assert trained(run_in(tmp_path), scores=(2, 5, 4)).saved == [0, 1]
    curve = list(csv.DictReader((tmp_path / "curve.csv").read_text().splitlines()))
    assert [(row["epoch"], row["val_score"]) for row in curve] == [("1", "2"), ("2", "5"), ("3", "4")]
    assert [row["saved"] for row in curve] == ["1", "1", "0"]
    assert [float(row["learning_rate"]) for row in curve] == [0.1, 0.1 / 2, 0.1 / 3]
    assert float(curve[2]["loss"]) < float(curve[0]["loss"])


@pytest.mark.parametrize("die_at", [1, 5, 7, 14])
def test_a_killed_run_resumes_to_the_same_weights(tmp_path, die_at):
    whole = trained(run_in(tmp_path / "whole"))
    trained(run_in(tmp_path), die_at=die_at)
    resumed = trained(run_in(tmp_path))
    assert resumed.seen == whole.seen[die_at:]
    torch.testing.assert_close(resumed.module.state_dict(), whole.module.state_dict(), rtol=0, atol=0)


def test_another_seed_gives_other_weights(tmp_path):
    first, second = (trained(run_in(tmp_path / str(seed), seed=seed)).module[0].weight for seed in (1, 2))
    assert not torch.allclose(first, second)


def test_a_loss_that_is_not_finite_stops_and_keeps_the_last_good_state(tmp_path):
    with pytest.raises(InputError, match=r"at step 3 of epoch 2.*last good checkpoint"):
        trained(run_in(tmp_path), blow_up_at=7)
    assert len(trained(run_in(tmp_path)).seen) == 15 - 7


def test_a_run_that_diverges_before_any_checkpoint_names_its_step_and_no_checkpoint(tmp_path):
    setup = replace(run_in(tmp_path), checkpoint_seconds=600)
    with pytest.raises(InputError, match=r"at step 2 of epoch 1: the loss is not finite\. Try"):
        trained(setup, blow_up_at=1)


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "checkpoint.pt").write_bytes(b"cut")
    with pytest.raises(InputError, match=r"checkpoint\.pt is damaged"):
        trained(run_in(tmp_path))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_mixed_precision_learns(tmp_path, device, precision):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    curve = train(Regression, run_in(tmp_path, device=torch.device(device), precision=precision))
    assert curve[-1]["loss"] < curve[0]["loss"]


@pytest.mark.parametrize(("major", "dtype"), [(6, torch.float32), (7, torch.float16), (9, torch.bfloat16)])
def test_a_gpu_gets_the_precision_that_it_has(monkeypatch, major, dtype):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (major, 0))
    device = devices.choose_device("auto")
    assert (device.type, devices.choose_precision("auto", device)) == ("cuda", dtype)


@pytest.mark.parametrize("instructions", ["amx_bf16", "avx512_bf16"])
@pytest.mark.parametrize(("has", "dtype"), [(False, torch.float32), (True, torch.bfloat16)])
def test_a_cpu_gets_bf16_only_where_it_has_it(monkeypatch, instructions, has, dtype):
    monkeypatch.setattr(devices.processor, "_description", lambda: frozenset(["avx512f", instructions * has]))
    assert devices.choose_precision("auto", torch.device("cpu")) == dtype
    assert devices.inference_precision("auto", torch.device("cpu")) == dtype
    assert devices.inference_precision("fp32", torch.device("cpu")) == torch.float32


def test_asking_for_an_absent_gpu_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match=r"compute\.device is 'cuda'"):
        devices.choose_device("cuda")
