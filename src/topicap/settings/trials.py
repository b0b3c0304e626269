"""Expand a hyperparameter sweep into its trials, by grid search or by seeded random search."""

import json
import math
from collections.abc import Iterator, Mapping
from itertools import product
from random import Random
from typing import Annotated, Any, Self

from pydantic import model_validator

from topicap.io.settings import Number, Section
from topicap.settings.errors import refuse, validate
from topicap.settings.files import merge
from topicap.settings.schema import Sweep

MAX_TRIALS = 1_000
Trial = dict[str, Any]  # values by dotted keys, such as xe.learning_rate


class Range(Section):
    """The interval from which random search draws one setting, uniformly or log-uniformly."""

    low: Annotated[float, Number]
    high: Annotated[float, Number]
    log: bool = False
    integer: bool = False

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if self.low >= self.high or (self.integer and math.ceil(self.low) > math.floor(self.high)):
            raise ValueError(f"the range from {self.low:g} to {self.high:g} is empty")
        if self.log and self.low <= 0:
            raise ValueError("a range with `log` should start above 0")
        return self

    def at(self, share: float) -> float:
        """Return the value at the fraction `share` of the range, rounded to three significant digits."""
        low, high = self.low, self.high
        if self.integer:
            low, high = math.ceil(low), math.floor(high) + 1
        value = low * (high / low) ** share if self.log else low + (high - low) * share
        return math.floor(value) if self.integer else min(max(float(f"{value:.3g}"), low), high)


def trials_of(name: str, sweep: Sweep) -> list[Trial]:
    """Return the sweep's trials.

    The random draw is sequential, so raising `sweep.trials` keeps the earlier trials and only adds new ones.
    """
    choices = dict(_choices(f"sweeps.{name}.settings.", sweep.settings))
    lists = [values for values in choices.values() if isinstance(values, list)]
    combinations = math.prod(map(len, lists)) if len(lists) == len(choices) else math.inf
    count = min(sweep.trials or math.inf, combinations)
    if count == math.inf:
        refuse([f"sweeps.{name}.trials: is required with a range. Give the number of random trials"])
    if count > MAX_TRIALS:
        refuse(
            [f"sweeps.{name}: has {count:,} trials, and the most is {MAX_TRIALS:,}. Lower or set `trials`"]
        )
    if count == combinations:
        return [dict(zip(choices, values, strict=True)) for values in product(*lists)]
    random, trials = Random(sweep.seed), {}
    for _ in range(100 * int(count)):  # narrow ranges may hold fewer than `count`
        trial = {key: _draw(values, random.random()) for key, values in choices.items()}
        trials[json.dumps(trial)] = trial
        if len(trials) == count:
            break
    return list(trials.values())


def _choices(prefix: str, settings: Mapping[str, Any]) -> Iterator[tuple[str, list[Any] | Range]]:
    """Yield each swept setting's dotted key with its list or range. The keys may be dotted or nested."""
    for key, values in settings.items():
        if isinstance(values, Mapping) and values.keys() & {"low", "high"}:
            yield key, validate(Range, values, f"{prefix}{key}.")
        elif isinstance(values, Mapping) and values:
            yield from ((f"{key}.{inner}", found) for inner, found in _choices(f"{prefix}{key}.", values))
        elif isinstance(values, list | tuple) and values:
            yield key, list(values)
        else:
            refuse(
                [f"{prefix}{key}: {values!r} should list at least one value, or be a range {{low: , high: }}"]
            )


def _draw(values: list[Any] | Range, share: float) -> Any:
    """Map a uniform random number in [0, 1) to one of the values."""
    return values.at(share) if isinstance(values, Range) else values[int(share * len(values))]


def as_overrides(trial: Trial) -> dict[str, Any]:
    """Nest a trial's dotted keys: {"xe.epochs": 3} becomes {"xe": {"epochs": 3}}."""
    overrides: dict[str, Any] = {}
    for key, value in trial.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        overrides = merge(overrides, value)
    return overrides
