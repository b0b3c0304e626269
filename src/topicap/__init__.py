"""Image captioning with topic priors.

    import topicap
    topicap.load("results/models/best").caption(["dog.jpg", "beach.png"])

The public Python interface is `load` and the model that it returns, `InputError`, the names in
`topicap.models`, `topicap.metrics.Metric` and `topicap.training.LossTerm`. Everything else is internal.
"""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from topicap.io.errors import InputError

if TYPE_CHECKING:
    from topicap.inference.photo_captioner import PhotoCaptioner

__all__ = ["InputError", "load"]
__version__ = "0.2.0"


def load(
    path: str | PathLike[str], device: str = "auto", code: str | PathLike[str] | None = None
) -> "PhotoCaptioner":
    """Load a model from a folder in `results/models/`. No code in that folder is run.

    The model has the methods `caption`, `candidates`, `attention`, `topics` and `rank`. `device` is auto,
    cpu, cuda or mps. If the model was built with a user's class, `code` is the folder that holds its module.
    """
    # Imported here, so that importing the package loads no torch.
    import torch

    from topicap.inference.photo_captioner import PhotoCaptioner
    from topicap.runtime.devices import choose_device
    from topicap.runtime.user_code import Code, user_errors

    trusted = Code(None if code is None else Path(code).expanduser())
    folder, chosen = Path(path).expanduser(), choose_device(device)
    try:
        # Layers draw random initial weights, which must not advance the caller's generator.
        with user_errors(), torch.random.fork_rng(devices=[]):
            return PhotoCaptioner.open(folder, chosen, trusted)
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:  # the libraries that read the folder's files raise many types of error
        raise InputError(
            f"{folder} cannot be loaded. It is damaged, or a newer topicap wrote it. "
            f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        ) from error
