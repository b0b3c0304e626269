"""The settings of each kind of training, and the learning-rate schedule that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from topicap.io.settings import (
    Count,
    Factor,
    NonNegativeInt,
    Number,
    Positive,
    Section,
    Share,
    SmallCount,
    Width,
)
from topicap.metrics.settings import RewardWeights
from topicap.runtime.user_code import PROJECT, UserClass, import_class, is_class_name
from topicap.training.curve import count_plateaus

Training = Literal["xe", "scst"]
TRAININGS: tuple[Training, ...] = get_args(Training)
MAX_SAMPLING = 0.25  # the highest probability of scheduled sampling, where the papers' schedules end


@dataclass(frozen=True)
class LearningRateSchedule:
    """Linear warm-up and step decay. Each settings class below builds one as its `schedule`."""

    peak: float
    decay: float = 1.0  # the factor that each decay multiplies the learning rate by
    decay_every: int | None = None  # decay after this many epochs
    plateau_epochs: int | None = None  # decay after this many epochs without a better validation score
    warmup_steps: int = 0

    def learning_rate(self, epoch: int, scores: Sequence[float] = (), step: int | None = None) -> float:
        """Return the learning rate at an epoch and an optimiser step, both counted from the start at 0.

        `scores` are the validation scores so far, where higher is better. Without `step`, warm-up is skipped.
        """
        # 1. Decay at fixed intervals, or whenever the validation score has stopped improving.
        decays = (
            epoch // self.decay_every if self.decay_every else count_plateaus(scores, self.plateau_epochs)
        )
        learning_rate = self.peak * self.decay**decays
        # 2. Warm up linearly from zero over the first steps.
        if step is not None and step < self.warmup_steps:
            learning_rate *= (step + 1) / self.warmup_steps
        return learning_rate


class Schedule(Section):
    """Training settings, some of which take effect only from a later epoch. Epochs count from 0."""

    def up_to(self, epochs: int) -> dict[str, Any]:
        """Return the values that affect the first `epochs` epochs.

        Two runs that agree on these have the same weights at that point, so one can continue from the other.
        """
        return self.model_dump(exclude={"epochs"})


class CrossEntropySettings(Schedule):
    epochs: NonNegativeInt
    batch_images: Count
    learning_rate: Positive
    decay: Factor
    decay_every: Count
    clip_value: Positive | None
    label_smoothing: Share
    sampling_step: Share
    sampling_every: Count
    patience: Count | None = None
    choose_by: Literal["cider", "loss"] = "cider"  # the metric for the best epoch and for early stopping
    similar_captions: bool = False  # whether validation may let the model reuse training captions
    warmup_steps: NonNegativeInt = 0
    weight_decay: Annotated[float, Field(ge=0), Number] = 0.0
    losses: dict[str, Annotated[float, Number]] = Field(default_factory=dict)  # a user's term -> its weight

    @field_validator("losses")
    @classmethod
    def _check_losses(cls, losses: dict[str, float]) -> dict[str, float]:
        """Check the names, sort them, and drop terms with zero weight, so that equal losses share a run."""
        for name in losses:
            if not is_class_name(name):
                raise ValueError(f'{name!r} should name a class as module:Class, such as "mine:Entropy"')
        return {name: weight for name, weight in sorted(losses.items()) if weight != 0}

    @property
    def schedule(self) -> LearningRateSchedule:
        return LearningRateSchedule(
            self.learning_rate, self.decay, self.decay_every, warmup_steps=self.warmup_steps
        )

    def loss_classes(self) -> dict[str, UserClass]:
        """Import the classes that `losses` names. This imports torch, but only if there are any."""
        return {
            name: import_class(name, resolve_name("topicap.training:LossTerm"), PROJECT)
            for name in self.losses
        }

    def sampling(self, epoch: int) -> float:
        """Return the probability of scheduled sampling in this epoch."""
        return min(self.sampling_step * (epoch // self.sampling_every), MAX_SAMPLING)

    def up_to(self, epochs: int) -> dict[str, Any]:
        scheduled = {"epochs", "patience", "decay", "decay_every", "sampling_step", "sampling_every"}
        by_epoch = [(self.schedule.learning_rate(epoch), self.sampling(epoch)) for epoch in range(epochs)]
        return self.model_dump(exclude=scheduled) | {"by_epoch": by_epoch}


class SelfCriticalSettings(Schedule):
    epochs: Count
    batch_images: Count
    learning_rate: Positive
    samples: SmallCount = 5
    baseline: Literal["greedy", "mean"] = "greedy"
    halve_after: Count | None = None
    clip_value: Positive | None = 0.1
    keep_priors: bool = False
    reward: RewardWeights = {"cider": 1.0}  # noqa: RUF012 (pydantic copies it)
    patience: Count | None = None

    @property
    def schedule(self) -> LearningRateSchedule:
        return LearningRateSchedule(self.learning_rate, decay=0.5, plateau_epochs=self.halve_after)

    def up_to(self, epochs: int) -> dict[str, Any]:
        return self.model_dump(exclude={"epochs", "patience"})

    @model_validator(mode="after")
    def _has_other_samples(self) -> Self:
        if self.baseline == "mean" and self.samples < 2:
            raise ValueError("the baseline 'mean' needs at least 2 samples")
        return self


class RegulariserSettings(Schedule):
    """The settings of the auto-encoder term in a captioner's loss, which are under `sae` in a recipe."""

    kind: Literal["none", "vanilla", "denoising"] = "none"
    state: Literal["first", "last"] = "last"
    frozen: bool = False
    lambda_start: Factor = 0.7
    lambda_growth: Positive = 1.1
    lambda_every: Count = 5
    lambda_most: Factor = 0.9

    def lam(self, epoch: int) -> float:
        """Return λ, the weight of the captioner's own loss in this epoch. The auto-encoder's is 1 - λ."""
        return min(self.lambda_start * self.lambda_growth ** (epoch // self.lambda_every), self.lambda_most)

    def up_to(self, epochs: int) -> dict[str, Any]:
        by_epoch = [self.lam(epoch) for epoch in range(epochs)]
        return self.model_dump(include={"kind", "state", "frozen"}) | {"by_epoch": by_epoch}


class AutoEncoderSettings(Schedule):
    width: Width
    epochs: Count
    batch_captions: Count
    learning_rate: Positive
    teacher_forcing: Factor
    epoch_captions: Count | None = None
    decay: Factor = 1.0
    # config/config.yaml turns the next two on. They are off here so that runs from 0.1.0 keep their hashes.
    reverse: bool = False
    tied: bool = False
    init: Literal["independent", "mirrored"] = "independent"

    @model_validator(mode="after")
    def _can_be_mirrored(self) -> Self:
        if self.init == "mirrored" and not (self.reverse and self.tied):
            raise ValueError("`init: mirrored` needs `reverse: true` and `tied: true`")
        return self

    @property
    def schedule(self) -> LearningRateSchedule:
        return LearningRateSchedule(self.learning_rate, self.decay, decay_every=1)


class ClassifierSettings(Schedule):
    label_threshold: Annotated[Share, Field(gt=0)]
    widths: tuple[Width, ...]
    dropout: Share
    epochs: Count
    batch_images: Count
    learning_rate: Positive
    momentum: Share
    decay: Factor
    patience: Count

    @property
    def schedule(self) -> LearningRateSchedule:
        return LearningRateSchedule(self.learning_rate, self.decay, plateau_epochs=self.patience)


class RetrievalSettings(Schedule):
    width: Width
    word_width: Width
    absolute: bool
    margin: Positive
    epochs: Count
    batch_captions: Annotated[Count, Field(ge=2)]
    learning_rate: Positive
    decay: Factor
    patience: Count
    rectify: bool = False
    topic_weight: Annotated[float, Field(ge=0), Number] = 1.0

    @property
    def schedule(self) -> LearningRateSchedule:
        return LearningRateSchedule(self.learning_rate, self.decay, plateau_epochs=self.patience)
