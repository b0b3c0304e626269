"""Whether the installed torch can use this machine's NVIDIA cards. Nothing here imports torch."""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA, DISPLAY_CONTROLLER = "0x10de", "0x03"  # a PCI vendor and a PCI class
LEAST_DRIVERS = {12: 525, 13: 580}  # for each major version of CUDA
ON_THE_CPU = "To run on the CPU, set compute.device to cpu."
# It runs in a process of its own, because a process that has started CUDA cannot change its visible GPUs.
TRIAL = """
import json, torch
error = None
try:
    for number in range(max(torch.cuda.device_count(), 1)):
        ones = torch.ones(2, 2, device=f"cuda:{number}")
        (ones @ ones).sum().item()
except Exception as failure:
    error = str(failure).strip().partition("\\n")[0] or type(failure).__name__
print(json.dumps([torch.__version__, torch.version.cuda, error]))
"""


class Card(NamedTuple):
    name: str
    driver: str
    capability: float | None  # drivers older than 510 do not report it

    def __str__(self) -> str:
        capability = f"compute capability {self.capability}, " if self.capability else ""
        return f"{self.name} ({capability}driver {self.driver})"


class Build(NamedTuple):
    """A release of torch for x86-64 Linux, as pip installs it by default."""

    packages: str
    cuda: str
    least_capability: float
    most_capability: float

    @property
    def least_driver(self) -> int:
        return LEAST_DRIVERS[int(float(self.cuda))]


BUILDS = (  # the newest first
    Build("torch==2.14.1 torchvision==0.29.1", "13.0", 7.5, 12.9),
    Build("torch==2.10.0 torchvision==0.25.0", "12.8", 7.0, 12.9),
    Build("torch==2.7.1 torchvision==0.22.1", "12.6", 5.0, 9.0),
)


class Trial(NamedTuple):
    torch: str
    cuda: str | None
    error: str | None


def unusable_gpu(device: str) -> str | None:
    """Why jobs with this `compute.device` would miss this machine's NVIDIA card, and what to do about it."""
    if device not in ("auto", "cuda") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    cards, complaint = _ask_driver()
    if not cards:
        return _without_driver(complaint)
    trial = try_torch()
    if trial.error is None:
        return None
    built = f"built for CUDA {trial.cuda}" if trial.cuda else "built without CUDA"
    return (
        f"This machine has {' and '.join(map(str, dict.fromkeys(cards)))}, but torch {trial.torch}, {built}, "
        f"cannot use it ({trial.error}). {_remedy(cards, trial)} {ON_THE_CPU}"
    )


def try_torch() -> Trial:
    """Multiply two matrices on each visible GPU."""
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", TRIAL], capture_output=True, text=True)
    if done.returncode:
        return Trial("as installed", None, done.stderr.strip().rpartition("\n")[2] or "it crashed")
    return Trial(*json.loads(done.stdout.splitlines()[-1]))


def _ask_driver() -> tuple[list[Card], str]:
    """The cards that `nvidia-smi` lists, or else what it says."""
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        except OSError:
            return [], "there is no nvidia-smi"
        except subprocess.TimeoutExpired:
            return [], "nvidia-smi does not answer"
        if done.returncode == 0:
            return [_card(*line.split(", ")) for line in done.stdout.splitlines() if ", " in line], ""
    return [], (done.stdout + done.stderr).strip().partition("\n")[0] or "nvidia-smi fails"


def _card(name: str, driver: str, capability: str = "", *_: str) -> Card:
    return Card(name, driver, float(capability) if capability.replace(".", "", 1).isdigit() else None)


def _without_driver(complaint: str) -> str | None:
    """A card on the PCI bus that the driver does not list. Slurm hides the GPUs that a job was not given."""
    addresses = [device.name for device in sorted(PCI_DEVICES.glob("*")) if _is_card(device)]
    if not addresses or "SLURM_JOB_ID" in os.environ or try_torch().error is None:
        return None
    return (
        f"This machine has an NVIDIA card at PCI address {addresses[0]}, but no working driver "
        f"({complaint}). Install NVIDIA's driver {BUILDS[0].least_driver} or newer and restart, or start "
        f"the container with `--gpus all`. {ON_THE_CPU}"
    )


def _is_card(device: Path) -> bool:
    try:
        vendor, kind = ((device / name).read_text().strip() for name in ("vendor", "class"))
    except OSError:
        return False
    return vendor == NVIDIA and kind.startswith(DISPLAY_CONTROLLER)


def _remedy(cards: list[Card], trial: Trial) -> str:
    driver = int(cards[0].driver.partition(".")[0])
    capabilities = [card.capability for card in cards if card.capability]
    for_cards = [
        build
        for build in BUILDS
        if all(build.least_capability <= found <= build.most_capability for found in capabilities)
    ]
    if not for_cards:
        return "No one release of torch that topicap knows runs on it. CUDA_VISIBLE_DEVICES hides a card."
    fitting = next((build for build in for_cards if driver >= build.least_driver), None)
    if fitting is None:
        newest = for_cards[0]
        return f"Install NVIDIA's driver {newest.least_driver} or newer, and then run `{_install(newest)}`."
    if fitting.cuda == trial.cuda:
        return (
            "The driver and the card suit this torch. See whether `nvidia-smi` shows the card busy or full."
        )
    if platform.machine() != "x86_64":
        return f"Install a torch for {platform.machine()} that is built for CUDA {fitting.cuda}."
    return f"Run `{_install(fitting)}`, which installs a build for CUDA {fitting.cuda}."


def _install(build: Build) -> str:
    """torch is removed first, because pip would keep a build of the same release that has no CUDA."""
    pip = f"{sys.executable} -m pip"
    return f"{pip} uninstall --yes torch torchvision && {pip} install {build.packages}"
