"""Downloading and reading a detector's checkpoint, and saving it as safetensors. No checkpoint runs code."""

import logging
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from topicap.features.detector.environment import DetectorProcess
from topicap.features.settings import DESCRIPTION, DETECTORS, FORMAT, WEIGHTS, Checkpoint
from topicap.io.download import fetch, file_checksum, has_checksum, unreachable
from topicap.io.errors import InputError, some_of
from topicap.io.files import atomic, write_json

log = logging.getLogger(__name__)
LOCAL_FOLDER = Path("data/detectors")  # where users put a checkpoint that they have downloaded themselves
# A file from `torch.save` is a zip archive or, before torch 1.6, starts with a pickled magic number.
TORCH_HEADERS = (b"PK\x03\x04", b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19")
ALLOWED_IN_PICKLES = {  # what it takes to rebuild a dictionary of numpy arrays, in numpy 1 and 2
    ("numpy.core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy.core.multiarray", "scalar"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy.core.numeric", "_frombuffer"),
    ("numpy._core.numeric", "_frombuffer"),
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("collections", "OrderedDict"),
    ("_codecs", "encode"),
}


def fetch_detector(name: str, weights: str, folder: Path, python: Path) -> None:
    """Save a detector's weights in `folder`, once detectron2 in `python` has confirmed that they fit.

    `weights` is "pretrained", "untrained" or the path of a checkpoint.
    """
    spec, untrained = DETECTORS[name], weights == "untrained"
    description: dict[str, Any] = {"format": FORMAT, "backbone": f"detectron2:{name}", "untrained": untrained}
    if spec.follows_caffe:
        description["follows_caffe"] = True
    options = {"name": name, "untrained": untrained, "load_anchors": spec.follows_caffe}
    detector = DetectorProcess(python, **options, proposals=1, threads=1, cuda=False)
    if untrained:
        tensors = detector.ask({"send_random_weights": np.zeros(0)})
    else:
        path = obtain_checkpoint(name, folder) if weights == "pretrained" else Path(weights)
        tensors = read_checkpoint(path)
        if mismatched := detector.ask(tensors)["mismatched"].tolist():
            raise InputError(
                f"{path} does not hold the weights of detectron2:{name}: these tensors are missing, "
                f"unknown or of another shape: {some_of(mismatched)}"
            )
        description["checkpoint_sha256"] = file_checksum(path, "sha256")
    with atomic(folder / WEIGHTS) as scratch:
        save_file(tensors, scratch)
    write_json(folder / DESCRIPTION, description)
    for checkpoint in spec.checkpoints:
        (folder / checkpoint.file).unlink(missing_ok=True)


def obtain_checkpoint(name: str, folder: Path) -> Path:
    """Return a published checkpoint of this detector: the user's copy, or else a download into `folder`.

    Each address that answers is tried in turn. Another detector is never used instead.
    """
    checkpoints = DETECTORS[name].checkpoints
    for checkpoint in checkpoints:
        if (LOCAL_FOLDER / checkpoint.file).is_file():
            return _verified(LOCAL_FOLDER / checkpoint.file, checkpoint)
    failures = []
    for checkpoint in checkpoints:
        path = folder / checkpoint.file
        cause = None if path.exists() else unreachable(checkpoint.url)
        if cause:
            failures.append(f"{checkpoint.url} cannot be downloaded ({cause}).")
        else:
            try:
                fetch(checkpoint.url, path, save_as=LOCAL_FOLDER / checkpoint.file)
                return _verified(path, checkpoint)
            except InputError as error:
                failures.append(str(error))
        log.warning(failures[-1])
    raise InputError(_no_checkpoint_message(name, failures))


def unobtainable(name: str, folder: Path) -> str | None:
    """Return why `obtain_checkpoint` would find no checkpoint, or None. Nothing is downloaded."""
    checkpoints = DETECTORS[name].checkpoints
    if any((place / each.file).is_file() for each in checkpoints for place in (LOCAL_FOLDER, folder)):
        return None
    failures = []
    for checkpoint in checkpoints:
        cause = unreachable(checkpoint.url)
        if cause is None:
            return None
        failures.append(f"{checkpoint.url} cannot be downloaded ({cause}).")
    return _no_checkpoint_message(name, failures)


def _no_checkpoint_message(name: str, failures: list[str]) -> str:
    files = " or ".join(str(LOCAL_FOLDER / checkpoint.file) for checkpoint in DETECTORS[name].checkpoints)
    return (
        f"The weights of detectron2:{name} are not available. {' '.join(failures)} Get a copy some other way "
        f"and save it as {files}, or use `backbone: imported` with region features that you already have."
    )


def _verified(path: Path, checkpoint: Checkpoint) -> Path:
    """Return `path`, or raise `InputError` if the file lacks the published checksum."""
    if not checkpoint.checksum:
        log.warning(f"No checksum is published for {path.name}, so only its tensors' shapes are checked.")
    elif not has_checksum(path, checkpoint.checksum):
        raise InputError(
            f"{path} is not the file published at {checkpoint.url}: its checksum differs from "
            f"{checkpoint.checksum}. Delete it, or give its path as `weights` if you trust it."
        )
    return path


def read_checkpoint(path: Path) -> dict[str, np.ndarray]:
    """Return the float32 tensors of a torch state dict, a detectron2 pickle or a safetensors file."""
    try:
        stored = _load(path)
        tensors = {name: _to_array(values) for name, values in stored.get("model", stored).items()}
        if not tensors:
            raise ValueError("it holds no tensors")
        return tensors
    except (
        OSError,
        EOFError,
        LookupError,
        ValueError,
        TypeError,
        AttributeError,
        RuntimeError,
        pickle.UnpicklingError,
        SafetensorError,
    ) as error:
        raise InputError(f"{path} cannot be read as a detector's checkpoint: {str(error)[:300]}") from error


def _load(path: Path) -> Any:
    if path.suffix == ".safetensors":
        return load_file(path)
    with path.open("rb") as file:
        is_from_torch = file.read(16).startswith(TORCH_HEADERS)
        file.seek(0)
        if is_from_torch:
            return torch.load(file, "cpu", weights_only=True)
        return _ArrayUnpickler(file, encoding="latin1").load()


def _to_array(values: Any) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        values = values.detach().float().numpy()
    return np.asarray(values, np.float32, order="C")


class _ArrayUnpickler(pickle.Unpickler):
    """An unpickler that refuses everything but dictionaries of numpy arrays and plain values."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in ALLOWED_IN_PICKLES:
            raise pickle.UnpicklingError(f"it would run {module}.{name}, and may hold only arrays")
        return super().find_class(module, name)
