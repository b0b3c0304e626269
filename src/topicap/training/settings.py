"""The settings of each kind of training."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from topicap.io.settings import Count, Factor, Few, Natural, Number, Positive, Section, Share, Width
from topicap.metrics.settings import RewardWeights

Training = Literal["xe", "scst"]
TRAININGS: tuple[Training, ...] = get_args(Training)


MOST_SAMPLING = 0.25  # scheduled sampling stops rising here, where the papers' schedules end


class Schedule(Section):
    """Settings of which some only matter from a later epoch on. Epochs count from 0."""

    def up_to(self, epochs: int) -> dict[str, Any]:
        """All that decides the first `epochs`. Two runs that agree in this have the same weights by then."""
        return self.model_dump(exclude={"epochs"})


class CrossEntropySettings(Schedule):
    epochs: Natural
    batch_images: Count
    learning_rate: Positive
    decay: Factor
    decay_every: Count
    clip_value: Positive | None
    label_smoothing: Share
    sampling_step: Share
    sampling_every: Count
    patience: Count | None = None
    warmup_steps: Natural = 0
    weight_decay: Annotated[float, Field(ge=0), Number] = 0.0

    def rate(self, epoch: int) -> float:
        return self.learning_rate * self.decay ** (epoch // self.decay_every)

    def sampling(self, epoch: int) -> float:
        return min(self.sampling_step * (epoch // self.sampling_every), MOST_SAMPLING)

    def up_to(self, epochs: int) -> dict[str, Any]:
        scheduled = {"epochs", "patience", "decay", "decay_every", "sampling_step", "sampling_every"}
        by_epoch = [(self.rate(epoch), self.sampling(epoch)) for epoch in range(epochs)]
        return self.model_dump(exclude=scheduled) | {"by_epoch": by_epoch}


class SelfCriticalSettings(Schedule):
    epochs: Count
    batch_images: Count
    learning_rate: Positive
    samples: Few = 5
    baseline: Literal["greedy", "mean"] = "greedy"
    halve_after: Count | None = None
    clip_value: Positive | None = 0.1
    keep_priors: bool = False
    reward: RewardWeights = {"cider": 1.0}  # noqa: RUF012 (pydantic copies it)
    patience: Count | None = None

    def up_to(self, epochs: int) -> dict[str, Any]:
        return self.model_dump(exclude={"epochs", "patience"})

    @model_validator(mode="after")
    def _has_other_samples(self) -> Self:
        if self.baseline == "mean" and self.samples < 2:
            raise ValueError("the baseline 'mean' needs at least 2 samples")
        return self


class RegulariserSettings(Schedule):
    kind: Literal["none", "vanilla", "denoising"] = "none"
    state: Literal["first", "last"] = "last"
    frozen: bool = False
    lambda_start: Factor = 0.7
    lambda_growth: Positive = 1.1
    lambda_every: Count = 5
    lambda_most: Factor = 0.9

    def lam(self, epoch: int) -> float:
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
