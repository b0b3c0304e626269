"""Finding or building the Python environment that holds detectron2. Nothing here imports torch."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from topicap import bundle
from topicap.io.errors import InputError

BUILDS = ("cpu", "cuda")
VARIABLE = "TOPICAP_DETECTOR_PYTHON"
NO_CONDA = (
    "The detector's environment is built with micromamba, mamba or conda, and none is on the PATH. "
    "Install one, or set compute.detector_env to a Python that has detectron2."
)


def choose_build(device: str) -> str:
    """A cluster's login node may have no GPU although its jobs will."""
    has_gpus = shutil.which("nvidia-smi") or shutil.which("sbatch")
    return "cuda" if device == "cuda" or (device == "auto" and has_gpus) else "cpu"


def specification(build: str) -> Path:
    return bundle.FOLDER / "envs" / f"detectron2-{build}.yaml"


def conda() -> str | None:
    found = (shutil.which(name) for name in ("micromamba", "mamba", "conda"))
    return next(filter(None, (*found, os.environ.get("MAMBA_EXE"), os.environ.get("CONDA_EXE"))), None)


def python_in(folder: Path) -> Path:
    return folder / "env" / "bin" / "python"


def create(build: str, folder: Path) -> None:
    if not (tool := conda()):
        raise InputError(NO_CONDA)
    prefix = (folder / "env").absolute()
    shutil.rmtree(prefix, ignore_errors=True)  # of a build that was cut short
    command = [
        tool,
        "env",
        "create",
        "--yes",
        "--prefix",
        str(prefix),
        "--file",
        str(specification(build)),
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    if (
        fault := (done.stderr or done.stdout)[-2000:] or "it failed"
        if done.returncode
        else unusable(python_in(folder))
    ):
        raise InputError(f"`{' '.join(command)}` gave no working detectron2: {fault}")


def unusable(python: Path) -> str | None:
    """Why this Python cannot run the detector, if it cannot."""
    try:
        done = subprocess.run(
            [python, "-I", "-c", "import detectron2.model_zoo"], capture_output=True, text=True
        )
    except OSError as error:
        return error.strerror
    return (done.stderr.strip().rpartition("\n")[2] or "it failed") if done.returncode else None


def find_python() -> Path:
    """For captioning outside the workflow. A model's folder is never asked, as it may be a stranger's."""
    if named := os.environ.get(VARIABLE):
        return Path(named)
    if built := sorted(Path("work/detector_env").glob("*/finished.json")):
        return python_in(built[-1].parent)
    if find_spec("detectron2"):
        return Path(sys.executable)
    raise InputError(
        f"This model reads a detector's regions. Build its environment with `conda env create --name "
        f"detectron2 --file {specification('cpu')}`, and set {VARIABLE} to that environment's Python."
    )
