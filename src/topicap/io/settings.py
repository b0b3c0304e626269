"""The base of every settings class, and the types of their keys.

A run's hash leaves out the keys that equal their default. Changing a default therefore needs a higher
`version` in each stage that reads it, or two different models would share a hash. A test compares the
defaults with their snapshot in tests/pipeline/defaults.json.
"""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _not_blank(value: Any) -> Any:
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)  # a folder may be called 2014
    if isinstance(value, str) and not value.strip():
        raise ValueError("should be a path")
    return value


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values or len(set(values)) < len(values):
        raise ValueError("should list at least one entry, each once")
    return values


Number = BeforeValidator(_not_a_switch)
Count = Annotated[int, Field(ge=1), Number]
# Far above any real setting, so that a slip of the finger stops the run before it fills the memory.
Width = Annotated[Count, Field(le=16_384)]  # of a layer, or a number of topics or proposals
FEW = 1_000
Few = Annotated[Count, Field(le=FEW)]  # beams, samples, words of a caption, cells along a grid
Natural = Annotated[int, Field(ge=0, lt=2**32), Number]
Positive = Annotated[float, Field(gt=0), Number]
Share = Annotated[float, Field(ge=0, lt=1), Number]
Factor = Annotated[float, Field(gt=0, le=1), Number]
Location = Annotated[Path, BeforeValidator(_not_blank), AfterValidator(Path.expanduser)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")]
Distinct = AfterValidator(_distinct)
Names = Annotated[tuple[Name, ...], Distinct]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _null_from_the_command_line(cls, value: Any) -> Any:
        """Snakemake's `--config` hands over every nested value as a string."""
        return None if value in ("null", "~") else value

    def only(self, read: set[str]) -> Self:
        """With every other optional key back at its default, so that it stays out of hashes."""
        fields = type(self).model_fields.items()
        return self.model_copy(
            update={n: f.default for n, f in fields if not f.is_required() and n not in read}
        )
