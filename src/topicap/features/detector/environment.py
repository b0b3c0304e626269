"""The Python environment that holds detectron2: building it, testing it, and running the detector in it.

Nothing here imports torch.
"""

import json
import os
import shutil
import subprocess
import sys
import weakref
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from topicap import bundle
from topicap.features.detector import worker
from topicap.features.detector.worker import Message
from topicap.io.errors import InputError

BUILDS = ("cpu", "cuda")
VARIABLE = "TOPICAP_DETECTOR_PYTHON"
NO_CONDA = (
    "The detector's environment is built with micromamba, mamba or conda, and none is on the PATH. "
    "Install one, or set compute.detector_env to a Python that has detectron2."
)
GPU_ADVICE = (
    "Set compute.detector_env to cuda, which needs NVIDIA's driver 525 or newer and compute capability 7.0 "
    "to 12.0, or to a Python whose detectron2 and torch can use this GPU. To run everything on the CPU, set "
    "compute.device to cpu."
)


def choose_build(device: str) -> str:
    """Return the build, "cpu" or "cuda", that suits `compute.device` on this machine.

    A machine with `sbatch` gets "cuda", because a cluster's jobs may have GPUs when its login node has none.
    """
    has_gpus = shutil.which("nvidia-smi") or shutil.which("sbatch")
    return "cuda" if device == "cuda" or (device == "auto" and has_gpus) else "cpu"


def uses_local_gpu(device: str) -> bool:
    """Return whether a job with this `compute.device` would run on a GPU of this machine."""
    if device not in ("auto", "cuda") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    try:
        listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return listing.returncode == 0 and listing.stdout.startswith("GPU")


def specification(build: str) -> Path:
    """Return the path of detectron2's conda environment file for `build`, which is "cpu" or "cuda"."""
    return bundle.FOLDER / "envs" / f"detectron2-{build}.yaml"


def conda() -> str | None:
    """Return the path of micromamba, mamba or conda, or None if none is installed."""
    for name in ("micromamba", "mamba", "conda"):
        if path := shutil.which(name):
            return path
    return os.environ.get("MAMBA_EXE") or os.environ.get("CONDA_EXE") or None


def python_in(folder: Path) -> Path:
    """Return the Python of the environment that `create` builds in `folder`."""
    return folder / "env" / "bin" / "python"


def create(build: str, folder: Path) -> None:
    """Build the conda environment in `folder`, replacing what an interrupted build has left there."""
    tool = conda()
    if not tool:
        raise InputError(NO_CONDA)
    prefix = (folder / "env").absolute()
    shutil.rmtree(prefix, ignore_errors=True)
    command = [tool, "env", "create", "--yes", "--prefix", str(prefix), "--file", str(specification(build))]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        output = (result.stderr or result.stdout)[-2000:]
        raise InputError(f"`{' '.join(command)}` could not build the detector's environment:\n{output}")


def find_problem(python: Path, device: str) -> str | None:
    """Return why this Python cannot run the detector with this `compute.device`, or None if it can.

    The test imports detectron2 and runs a few kernels, on the GPU if jobs on this machine would use one.
    """
    on_gpu = uses_local_gpu(device)
    error = _run_test(python, "cuda" if on_gpu else "cpu")
    if error is None:
        return None
    if on_gpu and _run_test(python, "cpu") is None:
        return f"{python} has detectron2, but cannot run it on this machine's GPU ({error}). {GPU_ADVICE}"
    return (
        f"{python} cannot run detectron2 ({error}). Set compute.detector_env to another Python, or to auto."
    )


def _run_test(python: Path, device: str) -> str | None:
    """Run `worker.run_kernels` in this Python, and return the last line of its error if it fails."""
    try:
        result = subprocess.run(_worker_command(python, {"test": device}), capture_output=True, text=True)
    except OSError as error:
        return error.strerror
    if result.returncode == 0:
        return None
    return result.stderr.strip().rpartition("\n")[2] or f"it ended with status {result.returncode}"


def find_python() -> Path:
    """Return a Python that has detectron2, for captioning outside the workflow.

    The model's folder has no say in this, because a downloaded model must not choose a program to run.
    """
    if named := os.environ.get(VARIABLE):
        return Path(named)
    if built := sorted(Path("work/detector_env").glob("*/finished.json")):
        return python_in(built[-1].parent)
    if find_spec("detectron2"):
        return Path(sys.executable)
    raise InputError(
        f"This model needs detectron2 to find an image's regions. Build its environment with "
        f"`conda env create --name detectron2 --file {specification('cpu')}`, "
        f"and set {VARIABLE} to that environment's Python."
    )


class DetectorProcess:
    """A child process that runs `worker.py` in the detector's Python. It is killed with this object."""

    def __init__(self, python: Path, **options: Any) -> None:
        self.python = python
        command = _worker_command(python, options)
        try:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            raise InputError(f"The detector's Python, {python}, cannot be run: {error.strerror}") from error
        weakref.finalize(self, _kill, self._process)

    def ask(self, message: Message) -> Message:
        """Send named arrays to the process, and return the arrays that it answers with."""
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            worker.send(self._process.stdin, message)
            if answer := worker.receive(self._process.stdout):
                return answer
        raise InputError(
            f"The detector, run by {self.python}, ended with status {self._process.wait()}. "
            "Any error that it printed is above. Status -9 usually means that it ran out of memory."
        )


def _worker_command(python: Path, options: dict[str, Any]) -> list[str]:
    # Without -I, PYTHONPATH would mix this environment's packages into the detector's.
    return [str(python), "-I", "-W", "ignore", worker.__file__, json.dumps(options)]


def _kill(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    with suppress(BrokenPipeError):
        process.communicate()
