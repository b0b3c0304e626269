"""The schema of the whole config. `config/config.yaml` holds the default values and explains each key."""

from functools import cached_property
from pkgutil import resolve_name
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from topicap.data.settings import DatasetSettings
from topicap.features.settings import USER_CLASS, FeatureSettings
from topicap.inference.settings import SearchSettings
from topicap.io.errors import InputError
from topicap.io.settings import (
    Count,
    Distinct,
    Factor,
    Location,
    Name,
    Names,
    NonNegativeInt,
    Number,
    Positive,
    Section,
    Share,
    SmallCount,
    Width,
)
from topicap.metrics.settings import EvaluationSettings
from topicap.models.settings import ModelSettings, model_settings
from topicap.runtime.settings import ComputeSettings
from topicap.runtime.user_code import PROJECT, import_class, is_class_name
from topicap.settings.files import place_of
from topicap.text.settings import TextSettings
from topicap.topics.settings import LdaSettings
from topicap.training.settings import (
    AutoEncoderSettings,
    ClassifierSettings,
    CrossEntropySettings,
    RegulariserSettings,
    RetrievalSettings,
    SelfCriticalSettings,
    Training,
)


def _check_class(name: Any, base: str, package: str = "topicap.models") -> None:
    """Import a user's class now, so that an error in it stops the run before any job."""
    if isinstance(name, str) and is_class_name(name):
        try:
            import_class(name, resolve_name(f"{package}:{base}"), PROJECT)
        except InputError as error:
            place = place_of(name)
            raise ValueError(
                f"{error}" + (f"\n    The class is named in {place}." if place else "")
            ) from None


def _check_model(values: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
    """Check the keys that the decoder and the attention read.

    The validation context lists the keys that they must read. Any other may be inherited from a base with
    another attention. It is kept, because a model that is built on this one may read it again.
    """
    _check_class(values.get("decoder"), "Decoder")
    _check_class(values.get("attention"), "Attention")
    model_settings(values, PROJECT, optional=values.keys() - set(info.context or ()))
    return values


def _check_losses(xe: CrossEntropySettings) -> CrossEntropySettings:
    for name in xe.losses:
        _check_class(name, "LossTerm", "topicap.training")
    return xe


def _check_backbone(features: FeatureSettings) -> FeatureSettings:
    if features.source == USER_CLASS:
        _check_class(features.backbone, "Backbone")
    return features


class Recipe(Section):
    """How a kind of captioner is built, trained and decoded."""

    features: Name
    model: Annotated[dict[str, Any], AfterValidator(_check_model)]  # as given, for overrides to build on
    xe: Annotated[CrossEntropySettings, AfterValidator(_check_losses)]
    beam: SmallCount
    scst: SelfCriticalSettings | None = None
    kl_weight: Annotated[float, Field(ge=0), Number] = 0.1
    sae: RegulariserSettings = RegulariserSettings()
    train_share: Factor = 1.0
    search: SearchSettings = SearchSettings()
    start_from: Annotated[str, Field(min_length=1)] | None = None
    priors: dict[str, Any] = Field(default_factory=dict)  # overrides of the config's, for this recipe alone
    guidance: dict[str, Any] = Field(default_factory=dict)

    @cached_property
    def architecture(self) -> ModelSettings:
        return model_settings(self.model, PROJECT, optional=self.model.keys())


class PriorSettings(Section):
    """The LDA and the auto-encoder that the prior-knowledge paper trains on captions alone."""

    seed: NonNegativeInt
    extra_captions: Location | None
    from_subset: bool
    lda: LdaSettings
    sae: AutoEncoderSettings
    word_drop: Annotated[Share, Field(gt=0)]


class GuidanceSettings(Section):
    """The LDA, the topic classifier and the order embeddings that guide the guided-attention decoder."""

    seed: NonNegativeInt
    topics: Annotated[Width, Field(ge=2)]
    lda: LdaSettings
    classifier: ClassifierSettings
    retrieval: RetrievalSettings


class PriorResults(Section):
    table2: Annotated[tuple[tuple[Name, Name], ...], Distinct]
    table3: Names
    table3_shares: Annotated[tuple[Factor, ...], Distinct]
    table4a: Names
    table4b: Names
    figure2: Name
    figure5: Names


class GuidedResults(Section):
    table1: Names
    table2: Names
    encoder: Name
    figure1: Names
    figure5: Names
    figure6: Name
    figure3: Names = ("t-oe-resnet", "att", "t-oe-att")


ImageFigure = Literal["prior/figure2", "prior/figure5", "guided/figure1", "guided/figure3", "guided/figure6"]
ImageName = Annotated[str, Field(coerce_numbers_to_str=True)]  # a path in the dataset, a file name or an id


class PaperResults(Section):
    """Which models each of the papers' tables and figures shows."""

    prior: PriorResults
    guided: GuidedResults
    figure_images: Count
    images: dict[ImageFigure, Annotated[tuple[ImageName, ...], Distinct]] = Field(default_factory=dict)


class TableModel(Section):
    """An entry of the config's `models`: one base, and overrides of that base's recipe."""

    recipe: Name | None = None
    like: Name | None = None
    winner_of: Name | None = None
    ensemble: Annotated[tuple[Name, ...], Field(min_length=2, max_length=100)] | None = None
    overrides: dict[str, Any] = Field(default_factory=dict)
    paper: str = ""
    published_cider: dict[Training, Positive] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_one_base(self) -> Self:
        if sum(base is not None for base in (self.recipe, self.like, self.winner_of, self.ensemble)) != 1:
            raise ValueError("should have either `recipe` or `like`, or else `winner_of` or `ensemble`")
        return self


class Sweep(Section):
    """A hyperparameter search over one row's recipe."""

    row: str
    settings: Annotated[dict[str, Any], Field(min_length=1)]  # `trials_of` reads and checks them
    trials: Count | None = None
    seed: NonNegativeInt = 0
    seeds: Annotated[tuple[NonNegativeInt, ...], Distinct] | None = None
    overrides: dict[str, Any] = Field(default_factory=dict)


class SubmissionSettings(Section):
    val2014: Location | None = None
    test2014: Location | None = None


class Settings(Section):
    """The whole config, validated."""

    dataset: DatasetSettings
    rows: Annotated[tuple[str, ...], Distinct]
    seeds: Annotated[tuple[NonNegativeInt, ...], Distinct]
    work_dir: Location
    results_dir: Location
    text: TextSettings
    features: dict[Name, Annotated[FeatureSettings, AfterValidator(_check_backbone)]]
    recipes: dict[Name, Recipe]
    models: dict[Name, TableModel]
    priors: PriorSettings
    guidance: GuidanceSettings
    papers: PaperResults
    evaluation: EvaluationSettings
    compute: ComputeSettings
    comparisons: tuple[tuple[str, str], ...] = ()
    sweeps: dict[Name, Sweep] = Field(default_factory=dict)
    submission: SubmissionSettings = SubmissionSettings()
