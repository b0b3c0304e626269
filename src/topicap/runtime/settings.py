"""The `compute` section of the config."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from topicap.io.settings import Count, Positive, Section


class ComputeSettings(Section):
    """The hardware to use. None of these settings is part of a run's hash."""

    device: Literal["auto", "cpu", "cuda", "mps"]
    precision: Literal["auto", "fp32", "bf16", "fp16"]
    threads: Count
    batch_images: Count
    checkpoint_minutes: Positive
    gpus: Count = 1
    jobs_per_gpu: Count | Literal["auto"] = "auto"
    shards: Count = 16
    detector_env: Annotated[str, Field(min_length=1)] = "auto"
    local_copy: Annotated[str, Field(min_length=1)] | None = None
    preflight: bool = True

    @property
    def allows_int8(self) -> bool:
        """Return whether a backbone may use 8-bit matmuls. Naming a precision rules them out."""
        return self.precision == "auto"

    @field_validator("jobs_per_gpu", mode="before")
    @classmethod
    def _check_jobs_per_gpu(cls, value: Any) -> Any:
        """Give one message for a wrong value, where pydantic would give one for each type of the union."""
        if value != "auto" and (not str(value).isdecimal() or int(value) < 1):
            raise ValueError("should be auto, or a whole number from 1 up")
        return value
