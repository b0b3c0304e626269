"""A network's weights, to and from a file. Loading runs no code that the file holds."""

import pickle
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from topicap.io.errors import InputError, some_of

WEIGHTS = "model.safetensors"


def own_tensors(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Copies of its state on the host: safetensors refuses weights that are tied or not contiguous."""
    return {name: value.to("cpu", copy=True).contiguous() for name, value in module.state_dict().items()}


def load_local_weights(network: torch.nn.Module, name: str, path: Path, unused: tuple[str, ...] = ()) -> None:
    """Weights whose names start with one of `unused` need not fit."""
    try:
        state = (
            load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        )
        missing, unexpected = network.load_state_dict(state, strict=False)
    except (OSError, RuntimeError, TypeError, EOFError, pickle.UnpicklingError, SafetensorError) as error:
        raise InputError(f"{path} does not hold the weights of {name}: {str(error)[:300]}") from error
    misfits = [key for key in missing + unexpected if not key.startswith(unused)]
    if misfits:
        raise InputError(f"{path} does not hold the weights of {name}: {some_of(misfits)} do not fit")
