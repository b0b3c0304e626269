"""Fetching a detector's checkpoint, and keeping it in a form that runs no code."""

import hashlib
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from topicap.features.backbones import FORMAT
from topicap.features.detector.process import DetectorProcess
from topicap.features.settings import DETECTORS
from topicap.io.download import fetch
from topicap.io.errors import InputError, some_of
from topicap.io.files import atomic, write_json

WEIGHTS = "model.safetensors"
_ARRAY_PARTS = {
    *(
        (f"numpy.{core}.multiarray", name)
        for core in ("core", "_core")
        for name in ("_reconstruct", "scalar")
    ),
    *((f"numpy.{core}.numeric", "_frombuffer") for core in ("core", "_core")),
    *(("numpy", "ndarray"), ("numpy", "dtype"), ("collections", "OrderedDict"), ("_codecs", "encode")),
}


def fetch_detector(name: str, weights: str, folder: Path, python: Path) -> None:
    """`weights` is pretrained, untrained or a path."""
    untrained = weights == "untrained"
    detector = DetectorProcess(python, name=name, untrained=untrained, proposals=1, threads=1, cuda=False)
    if untrained:
        tensors = detector.ask({"none": np.zeros(0)})
    else:
        path = _download(name, folder) if weights == "pretrained" else Path(weights)
        tensors = read_checkpoint(path)
        if misfits := detector.ask(tensors)["misfits"].tolist():
            raise InputError(
                f"{path} does not hold the weights of detectron2:{name}: these tensors are missing, "
                f"unknown or of another shape: {some_of(misfits)}"
            )
    with atomic(folder / WEIGHTS) as scratch:
        save_file(tensors, scratch)
    description = {"format": FORMAT, "backbone": f"detectron2:{name}", "untrained": untrained}
    write_json(folder / "backbone.json", description)
    (folder / DETECTORS[name].file).unlink(missing_ok=True)


def _download(name: str, folder: Path) -> Path:
    known = DETECTORS[name]
    path = folder / known.file
    fetch(known.url, path)
    with path.open("rb") as file:
        if not hashlib.file_digest(file, "md5").hexdigest().startswith(known.md5_start):
            raise InputError(f"{path} is not the file at {known.url}: its checksum differs. Delete it.")
    return path


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ARRAY_PARTS:
            raise pickle.UnpicklingError(f"it would run {module}.{name}, and may hold only arrays")
        return super().find_class(module, name)


def read_checkpoint(path: Path) -> dict[str, np.ndarray]:
    """From detectron2's .pkl or .pth, or from safetensors."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        with path.open("rb") as file:
            is_pickle = path.suffix == ".pkl"
            stored = (
                _ArraysOnly(file, encoding="latin1").load()
                if is_pickle
                else torch.load(file, "cpu", weights_only=True)
            )
        tensors = {
            name: np.asarray(values, np.float32) for name, values in stored.get("model", stored).items()
        }
        if not tensors:
            raise ValueError("it holds no tensors")
        return tensors
    except (
        OSError,
        EOFError,
        ValueError,
        TypeError,
        AttributeError,
        RuntimeError,
        pickle.UnpicklingError,
        SafetensorError,
    ) as error:
        raise InputError(f"{path} cannot be read as a detector's checkpoint: {str(error)[:300]}") from error
