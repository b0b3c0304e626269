"""Finding this machine's NVIDIA cards, and checking that torch can use them, without importing torch."""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA, DISPLAY_CONTROLLER = "0x10de", "0x03"  # a PCI vendor and a PCI class
MIN_DRIVERS = {12: 525, 13: 580}  # for each major version of CUDA
ON_THE_CPU = "To run on the CPU, set compute.device to cpu."
NO_GPU = (
    "This config needs a GPU, and torch finds none. At COCO's size, a CPU would take weeks. Run on a machine "
    "with a GPU, and check CUDA_VISIBLE_DEVICES. To run on the CPU anyway, set `compute.device: cpu` in the "
    "config, or add --config 'compute={device: cpu}'."
)
# This runs in a subprocess, so that the caller neither imports torch nor keeps a CUDA context.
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
    min_capability: float
    max_capability: float

    @property
    def min_driver(self) -> int:
        return MIN_DRIVERS[int(float(self.cuda))]


BUILDS = (  # the newest first
    Build("torch==2.14.1 torchvision==0.29.1", "13.0", 7.5, 12.9),
    Build("torch==2.10.0 torchvision==0.25.0", "12.8", 7.0, 12.9),
    Build("torch==2.7.1 torchvision==0.22.1", "12.6", 5.0, 9.0),
)


class Trial(NamedTuple):
    """The versions of torch and CUDA, and the error that a test matmul on the GPU gave, if any."""

    torch: str
    cuda: str | None
    error: str | None


def gpu_memories() -> list[int | None]:
    """Return the memory in MiB of each visible card, with None where the driver does not report it.

    CUDA and nvidia-smi may number cards differently. So if some are hidden, the smallest ones are returned.
    """
    lines, _ = _query("memory.total", "csv,noheader,nounits")
    memories = [int(line) if line.isdigit() else None for line in lines]
    if "CUDA_VISIBLE_DEVICES" not in os.environ:
        return memories
    if _are_all_hidden():
        return []
    visible = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
    return sorted(memories, key=lambda memory: memory or 0)[: len(visible)]


def _are_all_hidden() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def unusable_gpu(device: str, is_required: bool = False) -> str | None:
    """Return why jobs with this `compute.device` cannot use this machine's GPU and how to fix it, or None.

    A machine that has no GPU at all gets a message only if a GPU `is_required`.
    """
    if device not in ("auto", "cuda"):
        return None
    if _are_all_hidden():
        return NO_GPU if is_required else None
    cards, complaint = _ask_driver()
    if not cards:
        missing_driver = _without_driver(complaint)
        # torch may still find a GPU that nvidia-smi does not list, such as AMD's.
        if not missing_driver and is_required and try_torch().error:
            return NO_GPU
        return missing_driver
    trial = try_torch()
    if trial.error is None:
        return None
    built = f"built for CUDA {trial.cuda}" if trial.cuda else "built without CUDA"
    return (
        f"This machine has {' and '.join(map(str, dict.fromkeys(cards)))}, but torch {trial.torch}, {built}, "
        f"cannot use it ({trial.error}). {_remedy(cards, trial)} {ON_THE_CPU}"
    )


def try_torch() -> Trial:
    """Multiply two matrices on each visible GPU, and return the outcome."""
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", TRIAL], capture_output=True, text=True)
    if done.returncode:
        return Trial("as installed", None, done.stderr.strip().rpartition("\n")[2] or "it crashed")
    return Trial(*json.loads(done.stdout.splitlines()[-1]))


def _ask_driver() -> tuple[list[Card], str]:
    """Return the cards that nvidia-smi lists, and its error message if it fails."""
    lines, complaint = _query("name,driver_version,compute_cap", "csv,noheader")
    if complaint:  # Older drivers do not know compute_cap.
        lines, complaint = _query("name,driver_version", "csv,noheader")
    return [_card(*line.split(", ")) for line in lines if ", " in line], complaint


def _query(fields: str, output_format: str) -> tuple[list[str], str]:
    """Return nvidia-smi's line for each card, and its error message if it fails."""
    command = ["nvidia-smi", f"--query-gpu={fields}", f"--format={output_format}"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    except OSError:
        return [], "there is no nvidia-smi"
    except subprocess.TimeoutExpired:
        return [], "nvidia-smi does not answer"
    if done.returncode:
        return [], (done.stdout + done.stderr).strip().partition("\n")[0] or "nvidia-smi fails"
    return [line.strip() for line in done.stdout.splitlines() if line.strip()], ""


def _card(name: str, driver: str, capability: str = "", *_: str) -> Card:
    return Card(name, driver, float(capability) if capability.replace(".", "", 1).isdigit() else None)


def _without_driver(complaint: str) -> str | None:
    """Return a message if the PCI bus has a card that the driver does not list, or else None.

    Slurm hides the GPUs that a job was not given, so inside a Slurm job that is no error.
    """
    addresses = [device.name for device in sorted(PCI_DEVICES.glob("*")) if _is_card(device)]
    if not addresses or "SLURM_JOB_ID" in os.environ or try_torch().error is None:
        return None
    return (
        f"This machine has an NVIDIA card at PCI address {addresses[0]}, but no working driver "
        f"({complaint}). Install NVIDIA's driver {BUILDS[0].min_driver} or newer and restart, or start "
        f"the container with `--gpus all`. {ON_THE_CPU}"
    )


def _is_card(device: Path) -> bool:
    try:
        vendor, kind = ((device / name).read_text().strip() for name in ("vendor", "class"))
    except OSError:
        return False
    return vendor == NVIDIA and kind.startswith(DISPLAY_CONTROLLER)


def _remedy(cards: list[Card], trial: Trial) -> str:
    """Return the advice for cards that the installed torch cannot use."""
    driver = int(cards[0].driver.partition(".")[0])
    capabilities = [card.capability for card in cards if card.capability]
    for_cards = [
        build
        for build in BUILDS
        if all(build.min_capability <= found <= build.max_capability for found in capabilities)
    ]
    if not for_cards:
        return (
            "No one release of torch that topicap knows supports all of these cards. "
            "Hide the oldest with CUDA_VISIBLE_DEVICES."
        )
    fitting = next((build for build in for_cards if driver >= build.min_driver), None)
    if fitting is None:
        newest = for_cards[0]
        return f"Install NVIDIA's driver {newest.min_driver} or newer, and then run `{_install(newest)}`."
    if fitting.cuda == trial.cuda:
        return (
            "The driver and the card suit this torch. See whether `nvidia-smi` shows the card busy or full."
        )
    if platform.machine() != "x86_64":
        return f"Install a torch for {platform.machine()} that is built for CUDA {fitting.cuda}."
    return f"Run `{_install(fitting)}`, which installs a build for CUDA {fitting.cuda}."


def _install(build: Build) -> str:
    """Return the pip command. It uninstalls torch first, or pip would keep a CPU build of that version."""
    pip = f"{sys.executable} -m pip"
    return f"{pip} uninstall --yes torch torchvision && {pip} install {build.packages}"
