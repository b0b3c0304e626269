"""The interface of every caption metric, and the import of a user's metric from `module:Class`."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import ClassVar, NamedTuple

from topicap.io.errors import InputError
from topicap.runtime.user_code import PROJECT, import_class, is_class_name, user_errors


class Result(NamedTuple):
    """What one metric reports for a set of captions, before it is multiplied by the metric's `scale`."""

    columns: dict[str, float]
    per_image: list[float] | None = None  # None unless the reported score is the mean of these values


class Metric(ABC):
    """A score for captions. A subclass sets `name` and defines `score`.

    The same class serves as a column of the results table, in comparisons, in `topicap score` and as a
    self-critical reward. It is constructed without arguments.
    """

    name: ClassVar[str]  # the heading of the metric's column
    scale: ClassVar[float] = 1.0  # tables multiply the scores by this; rewards do not
    higher_is_better: ClassVar[bool] = True  # decides whether a comparison says "better" or "worse"
    needs_references: ClassVar[bool] = True  # if False, an image's list of references may be empty
    needs_images: ClassVar[bool] = False  # if True, `self.images` holds the image file of each caption
    tokenized: ClassVar[bool] = False  # if True, all text comes in lower case and without punctuation

    # The caller sets these before it calls `score`.
    images: Sequence[Path] = ()
    threads: int = 1

    @abstractmethod
    def score(self, captions: list[str], references: list[list[str]]) -> list[float]:
        """Return one score for each caption. `references[i]` holds the true captions of `captions[i]`."""

    def evaluate(self, captions: list[str], references: list[list[str]]) -> Result:
        """Return the score of a whole test set, which is the mean over its images unless overridden."""
        scores = checked_scores(self, captions, references)
        return Result({self.name: fmean(scores)}, scores)

    def notes(self) -> list[str]:
        """Return remarks on the last evaluation, for the `notes` column of the table."""
        return []


def checked_scores(metric: Metric, captions: list[str], references: list[list[str]]) -> list[float]:
    """Call `metric.score`, and return its result if that is one finite number for each caption."""
    method = f"{type(metric).__name__}.score"
    with user_errors():
        # The metric gets copies, so that it cannot change what other metrics see.
        returned = metric.score(list(captions), [list(texts) for texts in references])
        try:
            scores = [float(score) for score in returned]
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{method} should return a list with one number for each caption, "
                f"but it returned {returned!r:.60}."
            ) from error
    if len(scores) != len(captions):
        raise InputError(f"{method} returned {len(scores):,} scores for {len(captions):,} captions.")
    for caption, score in zip(captions, scores, strict=True):
        if not math.isfinite(score):
            raise InputError(f"{method} returned {score} for the caption {caption!r:.80}. Return a number.")
    return scores


def import_metric(name: str) -> type[Metric]:
    """Return the user's class `module:Class`, from the current folder or from an installed package."""
    cls = import_class(name, object, PROJECT).cls
    if not issubclass(cls, Metric):
        raise InputError(f"{name} should subclass topicap.metrics.Metric.")
    column = getattr(cls, "name", None)
    if not isinstance(column, str) or not re.fullmatch(r"[A-Za-z]\w*", column):
        raise InputError(
            f"{name} needs a `name` of letters, digits and underscores, which becomes the heading of its "
            'column. Add a line such as: name = "length"'
        )
    return cls


def source_digests(metrics: Iterable[str]) -> dict[str, str]:
    """Return a digest of the source code of each user's class among `metrics`, for a run's hash."""
    return {name: import_class(name, object, PROJECT).digest for name in metrics if is_class_name(name)}


def reward_digests(weights: Mapping[str, float]) -> dict[str, str] | None:
    """Return the `source_digests` of a reward's metrics, or None if all of them are built in."""
    for name in filter(is_class_name, weights):
        if import_metric(name).needs_images:
            raise InputError(
                f"scst.reward cannot include {name}, because training reads stored features and no images."
            )
    return source_digests(weights) or None


def check_sources_unchanged(metrics: Iterable[str], planned: Mapping[str, str] | None) -> None:
    """Raise an error if a user's metric was edited after `source_digests` returned `planned`."""
    for name, digest in source_digests(metrics).items():
        PROJECT.check_unchanged(name, digest, (planned or {}).get(name))
