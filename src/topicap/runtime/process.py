"""Process-wide settings for topicap's own commands and jobs.

The library never applies them, so a program that calls `topicap.load` keeps its own settings.
"""

import os
import warnings

from topicap.runtime.spinning import limit_spinning


def configure_process() -> None:
    """Set up a process that belongs to topicap. Call this before torch and transformers are imported."""
    limit_spinning()
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # this also hides transformers' own bars
    # Pillow warns above 89 megapixels, which phones exceed. `open_image` has a limit of its own.
    warnings.filterwarnings("ignore", message=r"Image size \(\d+ pixels\) exceeds limit")
