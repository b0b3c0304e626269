"""Every config key, with its type and range. `config/config.yaml` holds the values and explains them.

A run's hash leaves out the keys that equal their default here. So a new key takes a default that keeps
the earlier behaviour, and no default ever changes: existing runs then keep their folders.
"""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from topicap.metrics.tools import METRICS
from topicap.registry import (
    ATTENTIONS,
    DECODERS,
    DETECTORS,
    DETECTRON2,
    IMPORTED,
    READS,
    TORCHVISION_BACKBONES,
)
from topicap.settings.hints import one_of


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
Natural = Annotated[int, Field(ge=0, lt=2**32), Number]
Positive = Annotated[float, Field(gt=0), Number]
Share = Annotated[float, Field(ge=0, lt=1), Number]
Factor = Annotated[float, Field(gt=0, le=1), Number]
Location = Annotated[Path, BeforeValidator(_not_blank), AfterValidator(Path.expanduser)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")]
Distinct = AfterValidator(_distinct)
Names = Annotated[tuple[Name, ...], Distinct]
Training = Literal["xe", "scst"]
TRAININGS: tuple[Training, ...] = get_args(Training)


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


class Scenes(Section):
    train: Count
    val: Count
    test: Count


class DatasetSettings(Section):
    path: Location | None
    splits: Location | None
    seed: Natural
    val_share: Annotated[Share, Field(gt=0)]
    test_share: Annotated[Share, Field(gt=0)]
    skip_bad_images: bool
    scenes: Scenes
    download: bool = False
    mirror: Annotated[str, Field(pattern=r"^https?://.")] | None = None

    @model_validator(mode="after")
    def _leaves_training_images(self) -> Self:
        if self.val_share + self.test_share >= 1:
            raise ValueError("val_share and test_share leave no images to train on")
        return self


class TextSettings(Section):
    min_count: Count
    captions_per_image: Count
    train_words: Count
    decode_words: Count


class FeatureSettings(Section):
    backbone: str
    weights: str = "pretrained"
    image_size: Annotated[Count, Field(ge=32)] = 224
    crop: bool = True
    grid: Count = 7
    min_regions: Count = 36
    max_regions: Count = 36
    proposals: Count = 300
    short_side: Annotated[Count, Field(ge=32)] | None = None
    files: Location | None = None
    ids: Literal["auto", "name", "imgid"] = "auto"

    @field_validator("backbone")
    @classmethod
    def _names_its_source(cls, backbone: str) -> str:
        source, _, name = backbone.partition(":")
        if source == "huggingface" and name:
            return backbone
        known = [f"torchvision:{name}" for name in TORCHVISION_BACKBONES]
        known += [*(f"{DETECTRON2}:{name}" for name in DETECTORS), IMPORTED]
        return one_of([*known, f"huggingface:{name or source}"])(backbone)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if (self.source == IMPORTED) != (self.files is not None):
            raise ValueError(f"`files` and `backbone: {IMPORTED}` go together")
        if self.source == DETECTRON2 and not self.min_regions <= self.max_regions <= self.proposals:
            raise ValueError("should have min_regions ≤ max_regions ≤ proposals")
        return self

    @property
    def source(self) -> str:
        return self.backbone.partition(":")[0]

    @property
    def network(self) -> str:
        return self.backbone.partition(":")[2]

    def as_read(self) -> Self:
        read = {
            IMPORTED: {"files", "ids"},
            DETECTRON2: {"weights", "min_regions", "max_regions", "proposals", "short_side"},
        }
        return self.only(read.get(self.source, {"weights", "image_size", "crop", "grid"}))


class ModelSettings(Section):
    decoder: Annotated[str, AfterValidator(one_of(DECODERS))]
    attention: Annotated[str, AfterValidator(one_of([*ATTENTIONS, "none"]))]
    width: Count
    word_width: Count
    dropout: Share
    attention_width: Count = 512
    heads: Count = 8
    refiner_layers: Natural = 6
    topics: Annotated[Count, Field(ge=2)] = 128
    normalize: bool = False
    order_embeddings: bool = True
    mlp_width: Count = 1024
    mu: Annotated[Share, Field(gt=0)] = 0.5

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.attention == "none" and self.decoder in ("updown", "aoanet"):
            raise ValueError(f"the decoder {self.decoder} needs an attention")
        if self.width % self.heads and (self.decoder == "aoanet" or self.attention.startswith("multi-head")):
            raise ValueError(f"width ({self.width}) should be a multiple of heads ({self.heads})")
        return self

    def as_read(self) -> Self:
        """With every setting that neither the decoder nor the attention reads back at its default."""
        if self.decoder not in READS or self.attention not in READS:
            return self
        read = {*READS[self.decoder], *READS[self.attention]} - (
            {"mu"} if self.attention == "none" else set()
        )
        return self.only(read)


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
    samples: Count = 5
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


class Recipe(Section):
    features: Name
    model: ModelSettings
    xe: CrossEntropySettings
    beam: Count
    scst: SelfCriticalSettings | None = None
    kl_weight: Annotated[float, Field(ge=0), Number] = 0.1
    sae: RegulariserSettings = RegulariserSettings()
    train_share: Factor = 1.0


class LdaSettings(Section):
    words: Count
    passes: Count
    iterations: Count


class AutoEncoderSettings(Section):
    width: Count
    epochs: Count
    batch_captions: Count
    learning_rate: Positive
    teacher_forcing: Factor
    epoch_captions: Count | None = None


class PriorSettings(Section):
    seed: Natural
    extra_captions: Location | None
    from_subset: bool
    lda: LdaSettings
    sae: AutoEncoderSettings
    word_drop: Annotated[Share, Field(gt=0)]


class ClassifierSettings(Section):
    label_threshold: Annotated[Share, Field(gt=0)]
    widths: tuple[Count, ...]
    dropout: Share
    epochs: Count
    batch_images: Count
    learning_rate: Positive
    momentum: Share
    decay: Factor
    patience: Count


class RetrievalSettings(Section):
    width: Count
    word_width: Count
    absolute: bool
    margin: Positive
    epochs: Count
    batch_captions: Annotated[Count, Field(ge=2)]
    learning_rate: Positive
    decay: Factor
    patience: Count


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
    overrides: dict[str, Any] = {}
    paper: str = ""
    published_cider: dict[Training, Positive] = {}

    @model_validator(mode="after")
    def _has_one_base(self) -> Self:
        if (self.recipe is None) == (self.like is None):
            raise ValueError("should have either `recipe` or `like`")
        return self


class EvaluationSettings(Section):
    metrics: Annotated[tuple[Annotated[str, AfterValidator(one_of(METRICS))], ...], Distinct]


class ComputeSettings(Section):
    """How the work is done. Nothing here is part of a run's hash."""

    device: Literal["auto", "cpu", "cuda", "mps"]
    precision: Literal["auto", "fp32", "bf16", "fp16"]
    threads: Count
    batch_images: Count
    checkpoint_minutes: Positive
    gpus: Count = 1
    shards: Count = 16
    detector_env: Annotated[str, Field(min_length=1)] = "auto"
    local_copy: Annotated[str, Field(min_length=1)] | None = None
    preflight: bool = True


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
