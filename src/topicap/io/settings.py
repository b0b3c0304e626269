"""The base class of all settings, and the validated types of their fields.

A run's hash leaves out the keys that equal their default. Changing a default therefore needs a higher
`version` in each stage that reads it, or two different models would share a hash. A test compares the
defaults with their snapshot in tests/pipeline/defaults.json.
"""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator


def _reject_bool(value: Any) -> Any:
    """Reject `true` and `false`, which pydantic would accept as 1 and 0."""
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _path_as_text(value: Any) -> Any:
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)  # a folder may be called 2014
    if isinstance(value, str) and not value.strip():
        raise ValueError("should be a path")
    return value


def _non_empty_and_distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values or len(set(values)) < len(values):
        raise ValueError("should list at least one entry, each once")
    return values


Number = BeforeValidator(_reject_bool)
Count = Annotated[int, Field(ge=1), Number]
# These limits are far above any real setting, so that a typo stops the run before it fills the memory.
Width = Annotated[Count, Field(le=16_384)]  # a layer's width, or a number of topics or proposals
MAX_SMALL_COUNT = 1_000
SmallCount = Annotated[Count, Field(le=MAX_SMALL_COUNT)]  # a number of beams, samples, words or grid cells
NonNegativeInt = Annotated[int, Field(ge=0, lt=2**32), Number]
Positive = Annotated[float, Field(gt=0), Number]
Share = Annotated[float, Field(ge=0, lt=1), Number]
Factor = Annotated[float, Field(gt=0, le=1), Number]
Location = Annotated[Path, BeforeValidator(_path_as_text), AfterValidator(Path.expanduser)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")]
Distinct = AfterValidator(_non_empty_and_distinct)
Names = Annotated[tuple[Name, ...], Distinct]


class Section(BaseModel):
    """An immutable group of settings, such as one section of the config. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _null_from_the_command_line(cls, value: Any) -> Any:
        """Convert `null` and `~` to None, because Snakemake's `--config` passes nested values as strings."""
        return None if value in ("null", "~") else value

    def only(self, read: set[str]) -> Self:
        """Return a copy with every optional key that is not in `read` reset to its default.

        Defaults are not hashed, so the keys that a stage does not read cannot change its hash.
        """
        defaults = {
            name: field.default
            for name, field in type(self).model_fields.items()
            if not field.is_required() and name not in read
        }
        return self.model_copy(update=defaults)
