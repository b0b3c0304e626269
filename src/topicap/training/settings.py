"""The settings of each kind of training."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from topicap.io.settings import Count, Factor, Few, Positive, Section, Share, Width

Training = Literal["xe", "scst"]
TRAININGS: tuple[Training, ...] = get_args(Training)


class CrossEntropySettings(Section):
    epochs: Count
    batch_images: Count
    learning_rate: Positive
    decay: Factor
    decay_every: Count
    clip_value: Positive | None
    label_smoothing: Share
    sampling_step: Share
    sampling_every: Count


class SelfCriticalSettings(Section):
    epochs: Count
    batch_images: Count
    learning_rate: Positive
    samples: Few = 5
    baseline: Literal["greedy", "mean"] = "greedy"
    halve_after: Count | None = None
    clip_value: Positive | None = 0.1
    keep_priors: bool = False

    @model_validator(mode="after")
    def _has_other_samples(self) -> Self:
        if self.baseline == "mean" and self.samples < 2:
            raise ValueError("the baseline 'mean' needs at least 2 samples")
        return self


class RegulariserSettings(Section):
    kind: Literal["none", "vanilla", "denoising"] = "none"
    state: Literal["first", "last"] = "last"
    frozen: bool = False
    lambda_start: Factor = 0.7
    lambda_growth: Positive = 1.1
    lambda_every: Count = 5
    lambda_most: Factor = 0.9


class AutoEncoderSettings(Section):
    width: Width
    epochs: Count
    batch_captions: Count
    learning_rate: Positive
    teacher_forcing: Factor
    epoch_captions: Count | None = None


class ClassifierSettings(Section):
    label_threshold: Annotated[Share, Field(gt=0)]
    widths: tuple[Width, ...]
    dropout: Share
    epochs: Count
    batch_images: Count
    learning_rate: Positive
    momentum: Share
    decay: Factor
    patience: Count


class RetrievalSettings(Section):
    width: Width
    word_width: Width
    absolute: bool
    margin: Positive
    epochs: Count
    batch_captions: Annotated[Count, Field(ge=2)]
    learning_rate: Positive
    decay: Factor
    patience: Count
