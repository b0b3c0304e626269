"""The check of driver and card, with a script that stands in for nvidia-smi."""

from pathlib import Path

import pytest
import torch

from topicap.runtime import nvidia
from topicap.runtime.nvidia import NO_GPU, Trial, gpu_memories, unusable_gpu

FAILS = Trial("2.14.1+cu130", "13.0", "no kernel image is available")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Set up a machine whose nvidia-smi runs this script, and whose torch fares as `trial` says."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(nvidia, "PCI_DEVICES", tmp_path / "pci")
    monkeypatch.setattr(nvidia.platform, "machine", lambda: "x86_64")
    for name in ("CUDA_VISIBLE_DEVICES", "SLURM_JOB_ID"):
        monkeypatch.delenv(name, raising=False)

    def set_up(script=None, trial=FAILS, pci=None):
        if script:
            (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / "nvidia-smi").chmod(0o755)
        if trial:
            monkeypatch.setattr(nvidia, "try_torch", lambda: trial)
        if pci:
            (device := tmp_path / "pci" / "0000:01:00.0").mkdir(parents=True)
            for name, value in zip(("vendor", "class"), pci, strict=True):
                (device / name).write_text(f"{value}\n")

    return set_up


@pytest.mark.parametrize(
    ("card", "remedy"),
    [
        ("NVIDIA A100, 535.104.05, 8.0", "install torch==2.10.0 torchvision==0.25.0"),
        ("Tesla V100, 580.65.06, 7.0", "install torch==2.10.0"),
        ("GeForce GTX 1080 Ti, 580.65.06, 6.1", "install torch==2.7.1 torchvision==0.22.1"),
        ("Tesla T4, 510.47.03, 7.5", "driver 580 or newer"),
        ("Tesla K80, 510.47.03, 3.7", "No one release"),
        ("NVIDIA H100, 580.65.06, 9.0", "busy or full"),
    ],
)
def test_the_message_names_the_card_the_driver_and_what_fits(machine, card, remedy):
    machine(f"echo '{card}'")
    message = unusable_gpu("auto")
    assert all(part in message for part in (*card.split(", "), remedy, FAILS.error, "compute.device to cpu"))


def test_a_torch_without_cuda_is_replaced_by_the_pinned_one(machine):
    machine("echo 'NVIDIA H100, 580.65.06, 9.0'", Trial("2.14.1+cpu", None, "not compiled with CUDA"))
    constraints = (Path(__file__).parents[2] / "constraints.txt").read_text().split()
    pins = [pin for pin in constraints if pin.startswith(("torch==", "torchvision=="))]
    assert f"install {' '.join(pins)}`" in unusable_gpu("cuda")


def test_a_driver_too_old_to_report_the_capability_is_named(machine):
    machine('case "$1" in *compute_cap) exit 2;; esac; echo "Tesla T4, 470.57.02"')
    assert "Tesla T4 (driver 470.57.02)" in unusable_gpu("auto")


def test_a_card_without_a_working_driver_is_named(machine):
    machine("echo 'Driver/library version mismatch'; exit 18", pci=("0x10de", "0x030000"))
    assert all(part in unusable_gpu("auto") for part in ("0000:01:00.0", "version mismatch", "driver 580"))


@pytest.mark.parametrize("pci", [None, ("0x8086", "0x030000"), ("0x10de", "0x040300")])
def test_a_machine_without_an_nvidia_card_runs(machine, pci):
    machine(pci=pci)
    assert unusable_gpu("auto") is None


def test_a_card_that_works_or_is_not_wanted_stops_nothing(machine, monkeypatch):
    machine("echo 'Tesla K80, 470.57.02, 3.7'")
    assert unusable_gpu("auto") and unusable_gpu("cpu") is None
    with monkeypatch.context() as hidden:
        hidden.setenv("CUDA_VISIBLE_DEVICES", "")
        assert unusable_gpu("auto") is None
    machine(trial=FAILS._replace(error=None))
    assert unusable_gpu("auto") is None


def test_the_trial_agrees_with_this_torch():
    trial = nvidia.try_torch()
    assert (trial.torch, trial.error is None) == (torch.__version__, torch.cuda.is_available())


def test_a_required_gpu_must_be_one_that_torch_can_use(machine, monkeypatch):
    machine()
    assert unusable_gpu("auto", is_required=True) == NO_GPU and unusable_gpu("cpu", is_required=True) is None
    machine(trial=FAILS._replace(error=None))  # a GPU that nvidia-smi does not list
    assert unusable_gpu("auto", is_required=True) is None
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert unusable_gpu("auto", is_required=True) == NO_GPU


def test_the_memory_of_each_visible_card_is_read(machine, monkeypatch):
    assert gpu_memories() == []
    machine("echo 24576; echo 8192; echo '[N/A]'")
    assert gpu_memories() == [24576, 8192, None]
    for visible, count in (("2,0", 2), ("", 0), ("-1", 0)):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        assert len(gpu_memories()) == count
