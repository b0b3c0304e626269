"""Saving and loading a model as a JSON description and safetensors weights. Loading runs no stored code."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from topicap.features.backbones.base import own_tensors
from topicap.io.errors import InputError
from topicap.io.files import atomic, read_stored_json, write_json
from topicap.text.tokenizers import Tokenizer

FORMAT = 1
DESCRIPTION = "model.json"
WEIGHTS = "weights.safetensors"
M = TypeVar("M", bound=nn.Module)


def save_model(
    folder: Path, model: nn.Module, description: Mapping[str, Any], tokenizer: Tokenizer | None = None
) -> None:
    write_json(folder / DESCRIPTION, {"format": FORMAT, **description})
    with atomic(folder / WEIGHTS) as scratch:
        save_file(own_tensors(model), scratch, {"vocabulary": tokenizer.identity if tokenizer else ""})


def read_description(folder: Path) -> dict[str, Any]:
    return read_stored_json(folder / DESCRIPTION, FORMAT)


def load_weights(folder: Path, model: nn.Module, tokenizer: Tokenizer | None = None) -> None:
    """Load the folder's weights into `model`, after checking that they were trained with `tokenizer`."""
    try:
        with safe_open(folder / WEIGHTS, "pt") as weights:
            if tokenizer and (weights.metadata() or {}).get("vocabulary") != tokenizer.identity:
                raise InputError(
                    f"{folder}: the vocabulary is not the one that its weights were trained with."
                )
        model.load_state_dict(load_file(folder / WEIGHTS))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(f"{folder / WEIGHTS} cannot be loaded: {error}") from error


def load_model(folder: Path, kind: Callable[..., M], tokenizer: Tokenizer | None = None) -> M:
    """Load a model whose description holds its constructor's arguments under `sizes`, in eval mode."""
    model = kind(**read_description(folder)["sizes"])
    load_weights(folder, model, tokenizer)
    return model.eval()
