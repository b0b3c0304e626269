"""The config as a whole. `config/config.yaml` holds the values and explains them."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from topicap.data.settings import DatasetSettings
from topicap.features.settings import FeatureSettings
from topicap.io.settings import (
    Count,
    Distinct,
    Factor,
    Location,
    Name,
    Names,
    Natural,
    Number,
    Positive,
    Section,
    Share,
)
from topicap.metrics.settings import EvaluationSettings
from topicap.models.settings import ModelSettings
from topicap.runtime.settings import ComputeSettings
from topicap.text.settings import TextSettings
from topicap.topics.settings import LdaSettings
from topicap.training.settings import (
    AutoEncoderSettings,
    ClassifierSettings,
    CrossEntropySettings,
    RegulariserSettings,
    RetrievalSettings,
    SelfCriticalSettings,
)

Training = Literal["xe", "scst"]
TRAININGS: tuple[Training, ...] = get_args(Training)


class Recipe(Section):
    features: Name
    model: ModelSettings
    xe: CrossEntropySettings
    beam: Count
    scst: SelfCriticalSettings | None = None
    kl_weight: Annotated[float, Field(ge=0), Number] = 0.1
    sae: RegulariserSettings = RegulariserSettings()
    train_share: Factor = 1.0


class PriorSettings(Section):
    seed: Natural
    extra_captions: Location | None
    from_subset: bool
    lda: LdaSettings
    sae: AutoEncoderSettings
    word_drop: Annotated[Share, Field(gt=0)]


class GuidanceSettings(Section):
    seed: Natural
    topics: Annotated[Count, Field(ge=2)]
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


class PaperResults(Section):
    """Which models each of the papers' tables and figures shows."""

    prior: PriorResults
    guided: GuidedResults
    figure_images: Count


class TableModel(Section):
    recipe: Name | None = None
    like: Name | None = None
    overrides: dict[str, Any] = Field(default_factory=dict)
    paper: str = ""
    published_cider: dict[Training, Positive] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_one_base(self) -> Self:
        if (self.recipe is None) == (self.like is None):
            raise ValueError("should have either `recipe` or `like`")
        return self


class Settings(Section):
    dataset: DatasetSettings
    rows: Annotated[tuple[str, ...], Distinct]
    seeds: Annotated[tuple[Natural, ...], Distinct]
    work_dir: Location
    results_dir: Location
    text: TextSettings
    features: dict[Name, FeatureSettings]
    recipes: dict[Name, Recipe]
    models: dict[Name, TableModel]
    priors: PriorSettings
    guidance: GuidanceSettings
    papers: PaperResults
    evaluation: EvaluationSettings
    compute: ComputeSettings
    comparisons: tuple[tuple[str, str], ...] = ()
