"""The settings of the hardware."""

from typing import Annotated, Literal

from pydantic import Field

from topicap.io.settings import Count, Positive, Section


class ComputeSettings(Section):
    """How the work is done. Nothing here is part of a run's hash."""

    device: Literal["auto", "cpu", "cuda", "mps"]
    precision: Literal["auto", "fp32", "bf16", "fp16"]
    threads: Count
    batch_images: Count
    checkpoint_minutes: Positive
    gpus: Count = 1
    shards: Count = 16
    detector_env: Annotated[str, Field(min_length=1)] = "auto"
    local_copy: Annotated[str, Field(min_length=1)] | None = None
    preflight: bool = True
