"""The training loop, the tasks that it runs, and their loss terms. `LossTerm` is public.

See docs/extending.md. `LossTerm` is imported on first use, so that checking a config does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["LossTerm"]

if TYPE_CHECKING:
    from topicap.training.losses import LossTerm
else:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"topicap.training has no {name!r}. It has {', '.join(__all__)}.")
        return getattr(import_module("topicap.training.losses"), name)
