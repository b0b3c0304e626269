"""Image captioning with topic priors.

    import topicap
    topicap.load("results/models/best").caption(["dog.jpg", "beach.png"])

The public surface is `load`, its result's `caption` and `candidates`, `InputError` and the names in
`topicap.models`; beside them, the `topicap` command, the config keys, the workflow's targets and the tables'
columns. All other modules are internal.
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
    """Open a folder from `results/models/`, running none of its content. `device`: auto, cpu, cuda or mps.

    For a model that was built with a user's own class, `code` is the folder that holds that class's module.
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
    except Exception as error:  # each library that reads one of its files has errors of its own
        raise InputError(
            f"{folder} cannot be loaded. It is damaged, or a newer topicap wrote it. "
            f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        ) from error
