"""The networks, one in each file. The names in `__all__` are public, and users' own modules build on them.

See docs/extending.md. Each name is imported on first use, so that checking a config does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from topicap.models.public import *  # noqa: F403
else:
    __all__ = [
        *("Attention", "AdditiveAttention", "MultiHeadAttention", "CLTA", "MultiHeadCLTA"),
        *("Prepared", "Attended", "ActiveCaptions", "softmax_over_regions", "build_attention"),
        *("Decoder", "UpDown", "AoANet", "GuidedDecoder", "Transformer"),
        *("ModelSettings", "Sizes", "Images", "State", "Step", "Captions", "Prediction"),
        *("Backbone", "Preprocessing"),
    ]

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"topicap.models has no {name!r}. It has {', '.join(__all__)}.")
        return getattr(import_module("topicap.models.public"), name)
