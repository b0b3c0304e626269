"""The four ways to make a captioner, each as a subclass of `CaptionerStage`.

    CrossEntropyStage  trains on the reference captions
    SelfCriticalStage  continues from a cross-entropy run, with a reward
    UntrainedStage     builds a model that takes no training steps, such as the `nearest` baseline
    EnsembleStage      combines trained runs

All four share the rule `captioner` and the folder work/captioner/, and write the same files. So later stages
can read any captioner without knowing how it was made.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field, SerializeAsAny, field_validator

from topicap.data.facts import column_key
from topicap.data.stored import Example, read_split
from topicap.data.subset import subset
from topicap.data.trained_on import FILE as TRAINED_ON
from topicap.data.trained_on import Picture, write_trained_on
from topicap.features.join import examples_with_features, open_split
from topicap.features.store import FeatureStore, local_copy
from topicap.inference.model_folder import SIMILAR_CAPTIONS
from topicap.metrics.metric import check_sources_unchanged, reward_digests
from topicap.models.settings import (
    CLTASettings,
    GuidedSettings,
    ModelSettings,
    NearestSettings,
    PretrainedSettings,
    stored_model_settings,
)
from topicap.pipeline.plan import Plan
from topicap.pipeline.seen_pictures import pictures_of_folder, pictures_of_inputs
from topicap.pipeline.stage import MODEL, Input, Job, Role, TrainingStage, Unhashed
from topicap.pipeline.stages.caption_topics import add_caption_topics
from topicap.pipeline.stages.classifier import add_classifier
from topicap.pipeline.stages.dataset import Subset, add_dataset, data_of, subset_of
from topicap.pipeline.stages.features import add_features, identity_of, training_parts
from topicap.pipeline.stages.image_topics import add_image_topics
from topicap.pipeline.stages.retrieval import add_retrieval
from topicap.pipeline.stages.sae import add_sae
from topicap.pipeline.stages.vocabulary import add_vocabulary
from topicap.pipeline.start_from import check_start, check_stored_split, check_unchanged, start_digest
from topicap.runtime.user_code import PROJECT, STARTING_MODEL
from topicap.settings.rows import Row
from topicap.text.settings import TextSettings
from topicap.text.tokenizers import MAX_SUBWORDS, Vocabulary
from topicap.topics.stored import read_posteriors, topic_of_captions
from topicap.training.curve import CURVE, Curve, count_plateaus
from topicap.training.settings import CrossEntropySettings, RegulariserSettings, SelfCriticalSettings

if TYPE_CHECKING:
    from topicap.inference.captioner import Captioner
    from topicap.models.sae import SentenceDecoder
    from topicap.training.captioning import CaptionData, CaptionTask
    from topicap.training.losses import LossTerm, Objective


class CaptionerStage(TrainingStage):
    """What all the ways to make a captioner have in common."""

    rule = "captioner"
    cost = "captioner"
    version = 1
    files = (*MODEL, "model/vocabulary.json", CURVE)
    optional_files = (f"model/{TRAINED_ON}", f"model/{SIMILAR_CAPTIONS}")
    criterion = "val_cider"
    several_gpus = True

    text: TextSettings
    whole_captions: bool = False  # see `CaptionData`
    context_columns: tuple[str, ...] = ()
    subset: Subset | None = None
    code: dict[str, str] | None = None  # a digest of the source of each user's class that this run calls

    dataset: Input[Path]
    features: Input[Path]
    more_features: Input[tuple[Path, ...]] = ()  # only an ensemble has these

    @classmethod
    def subclass_for(cls, settings: dict[str, Any]) -> type["CaptionerStage"]:
        if settings.get("scst"):
            return SelfCriticalStage
        if not settings.get("model"):
            return EnsembleStage
        return CrossEntropyStage if settings["xe"]["epochs"] else UntrainedStage

    def load_captioner(self, data: "CaptionData") -> "Captioner":
        """Build or load the captioner as it is before this run's training."""
        raise NotImplementedError

    def load_data(self) -> "CaptionData":
        from topicap.training.captioning import CaptionData

        scratch = self.compute.local_copy
        features = local_copy(self.features, scratch) if scratch else self.features
        store, val = open_split(self.dataset, [features, *self.more_features], "val")
        train, batch = self.training_images(store), self.compute.batch_images
        return CaptionData(
            store,
            train,
            val,
            self.text,
            batch,
            whole_captions=self.whole_captions,
            context_columns=self.context_columns,
        )

    def training_images(self, store: FeatureStore) -> list[Example]:
        images = examples_with_features(self.dataset, store, "train")
        if not self.subset:
            return images
        kept = set(subset(range(len(read_split(self.dataset, "train"))), **dict(self.subset)))
        return [image for image in images if image.place in kept]

    @property
    def learns_from_images(self) -> bool:
        """Return whether this run takes anything from the training images into the model."""
        return self.epochs > 0

    def seen_pictures(self, job: Job) -> list[Picture]:
        """Return the pictures that the model learns from, in this run and in the runs that it starts from."""
        return pictures_of_inputs(self.inputs, self.learns_from_images)


class _FromModelSettings(CaptionerStage):
    """Builds the decoder that `model` describes, with the weights of `start` or `start_folder` if given."""

    model: SerializeAsAny[ModelSettings]
    start_digest: str = ""  # of the files in `start_folder`
    start_folder: Unhashed[Path | None] = None

    vocabulary: Input[Path | None] = None
    start: Input[Path | None] = None
    classifier: Input[Path | None] = None  # for a guided decoder
    retrieval: Input[Path | None] = None  # for a guided decoder with order embeddings

    @field_validator("model", mode="before")
    @classmethod
    def _read_stored_model(cls, model: Any) -> Any:
        return stored_model_settings(model, PROJECT) if isinstance(model, dict) else model

    def load_captioner(self, data: "CaptionData") -> "Captioner":
        from topicap.inference.captioner import Captioner
        from topicap.training import starting

        for name, digest in self.model.code.items():
            PROJECT.check_unchanged(name, digest, (self.code or {}).get(name))
        vocabulary = Vocabulary.load(self.vocabulary) if self.vocabulary else None
        if self.start:
            start = Captioner.load(self.start / "model", code=PROJECT)
            return starting.from_model(start, self.model, data, vocabulary)
        if self.start_folder:
            check_unchanged(self.start_folder, self.start_digest)
            start = Captioner.load(self.start_folder, code=STARTING_MODEL)
            return starting.from_model(start, self.model, data, vocabulary)
        if self.classifier:
            order = self.retrieval / "model" if self.retrieval else None
            return starting.with_guide(self.model, data, vocabulary, self.classifier / "model", order)
        return starting.untrained(self.model, data, vocabulary)

    def seen_pictures(self, job: Job) -> list[Picture]:
        """Include the pictures of `start_folder`, and stop if the dataset holds out any of those."""
        pictures = super().seen_pictures(job)
        if self.start_folder:
            inherited = pictures_of_folder(self.start_folder, job.work_dir)
            check_stored_split(self.dataset, self.start_folder, inherited)
            pictures += inherited
        return pictures

    def disk_bytes(self, work_dir: Path, images: int) -> dict[Path, int]:
        """Return the size of the smallest decoder of this width, not counting its word embeddings."""
        return {work_dir: 4 * 12 * self.model.width**2}


class TrainedStage(CaptionerStage):
    """Runs the training loop, with the KL and auto-encoder terms in the loss if the row has them."""

    kl_weight: float = 0.0
    regulariser: RegulariserSettings | None = Field(default=None, serialization_alias="sae")

    topics: Input[Path | None] = None  # the LDA run that the KL term compares with
    sae: Input[Path | None] = None

    @property
    def patience(self) -> int | None:
        raise NotImplementedError

    def task_on(
        self, captioner: "Captioner", data: "CaptionData", sae: "SentenceDecoder | None", folder: Path
    ) -> "CaptionTask":
        """Return the task that trains this captioner on this data, and saves it in `folder`."""
        raise NotImplementedError

    def run(self, job: Job) -> None:
        pictures = self.seen_pictures(job)
        self.train(job, lambda: self.task(job.folder / "model"))
        write_trained_on(job.folder / "model", pictures)

    def task(self, folder: Path) -> "CaptionTask":
        """Load the data and the models on the CPU, and return the task that saves its model in `folder`."""
        from topicap.models.sae import AutoEncoder
        from topicap.models.stored import load_model

        data = self.load_data()
        captioner = self.load_captioner(data)
        sae = load_model(self.sae / "model", AutoEncoder, captioner.tokenizer).decoder if self.sae else None
        return self.task_on(captioner, data, sae, folder)

    def load_data(self) -> "CaptionData":
        data = super().load_data()
        if not self.topics:
            return data
        caption_counts = [len(image.tokens) for image in read_split(self.dataset, "train")]
        by_image = np.split(read_posteriors(self.topics, "train"), np.cumsum(caption_counts))
        return replace(data, topics=[by_image[image.place] for image in data.train])

    def loss_terms(self) -> dict[str, tuple["LossTerm", float]]:
        """Return the loss terms that have a constant weight, by the name of their column in the curve."""
        from topicap.training.losses import TopicKL

        return {"kl": (TopicKL(), self.kl_weight)} if self.topics else {}

    def objective(self, captioner: "Captioner", sae: "SentenceDecoder | None") -> "Objective":
        from topicap.training.losses import AutoEncoderLoss, Objective

        auto_encoder = None
        if sae and self.regulariser:
            auto_encoder = AutoEncoderLoss(captioner.decoder, sae, self.regulariser)
        return Objective(self.loss_terms(), auto_encoder)

    def has_stopped(self, curve: Curve) -> bool:
        return count_plateaus((record[self.criterion] for record in curve), self.patience) > 0


class CrossEntropyStage(_FromModelSettings, TrainedStage):
    """Trains a captioner on the reference captions."""

    xe: CrossEntropySettings
    image_topics: Input[Path | None] = None  # for a guided decoder with `one_topic`

    @property
    def patience(self) -> int | None:
        return self.xe.patience

    def has_stopped(self, curve: Curve) -> bool:
        if self.xe.choose_by == "cider":
            return super().has_stopped(curve)
        losses = [record["val_loss"] for record in curve if "val_loss" in record]
        return count_plateaus((-loss for loss in losses), self.patience) > 0

    def load_data(self) -> "CaptionData":
        data = super().load_data()
        if not self.image_topics:
            return data
        return replace(data, caption_topic=topic_of_captions(self.image_topics, "train", data.train))

    def loss_terms(self) -> dict[str, tuple["LossTerm", float]]:
        terms = super().loss_terms()
        for name, (cls, digest) in self.xe.loss_classes().items():
            PROJECT.check_unchanged(name, digest, (self.code or {}).get(name))
            column = name.replace(":", ".")  # TensorBoard does not allow a colon in a name
            terms[column] = (cls(), self.xe.losses[name])
        return terms

    def task_on(
        self, captioner: "Captioner", data: "CaptionData", sae: "SentenceDecoder | None", folder: Path
    ) -> "CaptionTask":
        from topicap.training.captioning import CrossEntropy

        task = CrossEntropy(captioner, data, self.objective(captioner, sae), folder, self.xe)
        task.starts_trained = bool(self.start or self.start_folder)
        return task


class SelfCriticalStage(TrainedStage):
    """Continues from the best epoch of a cross-entropy run, with policy gradients on a reward."""

    scst: SelfCriticalSettings
    start: Input[Path]

    @property
    def patience(self) -> int | None:
        return self.scst.patience

    def load_captioner(self, data: "CaptionData") -> "Captioner":
        from topicap.inference.captioner import Captioner

        return Captioner.load(self.start / "model", code=PROJECT)

    def task_on(
        self, captioner: "Captioner", data: "CaptionData", sae: "SentenceDecoder | None", folder: Path
    ) -> "CaptionTask":
        from topicap.training.self_critical import SelfCritical

        check_sources_unchanged(self.scst.reward, self.code)
        return SelfCritical(captioner, data, self.objective(captioner, sae), folder, self.scst)


class _ValidatedStage(CaptionerStage):
    """Validates and saves a captioner without training it."""

    several_gpus = False

    @property
    def epochs(self) -> int:
        return 0

    def run(self, job: Job) -> None:
        import torch

        from topicap.training import loop
        from topicap.training.captioning import CaptionEvaluation

        pictures = self.seen_pictures(job)
        torch.manual_seed(self.seed)  # for weights that no starting model provides
        data = self.load_data()
        evaluation = CaptionEvaluation(self.load_captioner(data), data, job.folder / "model")
        loop.evaluate(evaluation, self.set_up_training(job))
        write_trained_on(job.folder / "model", pictures)

    def dump(self, role: Role, **options: Any) -> dict[str, Any]:
        """Add the `xe` section that the stored format has for a run of zero epochs.

        Its values have no effect, but they are in the hash. Changing them would rebuild users' runs.
        """
        values = super().dump(role, **options)
        if role is Role.SETTING:
            values["xe"] = {
                "epochs": 0,
                "batch_images": 1,
                "learning_rate": 1.0,
                "decay": 1.0,
                "decay_every": 1,
                "clip_value": None,
                "label_smoothing": 0.0,
                "sampling_step": 0.0,
                "sampling_every": 1,
            }
        return values


class UntrainedStage(_FromModelSettings, _ValidatedStage):
    """Builds a row with `xe.epochs: 0`: `nearest`, a pretrained model as published, or `start_from` as is."""

    def load_captioner(self, data: "CaptionData") -> "Captioner":
        """Keep the training captions that a starting row reuses, so that this row scores the same."""
        from topicap.models.similar import SimilarCaptions

        captioner = super().load_captioner(data)
        if self.start and (self.start / "model" / SIMILAR_CAPTIONS).is_file():
            return replace(captioner, similar=SimilarCaptions.load(self.start / "model" / SIMILAR_CAPTIONS))
        return captioner

    @property
    def learns_from_images(self) -> bool:
        return isinstance(self.model, NearestSettings)  # it stores their features and captions


class EnsembleStage(_ValidatedStage):
    """Combines trained captioners into one that averages their probabilities."""

    members: Input[tuple[Path, ...]]

    def training_images(self, store: FeatureStore) -> list[Example]:
        return []

    def load_captioner(self, data: "CaptionData") -> "Captioner":
        from topicap.inference.captioner import Captioner

        return Captioner.ensemble([Captioner.load(run / "model", code=PROJECT) for run in self.members])


def add_captioner(plan: Plan, row: Row, seed: int) -> Path:
    """Add the row's captioner and all its inputs to the plan, and return its folder.

    Only the settings that the row uses are passed to the stage, so the others stay out of its hash.
    """
    stores = list(dict.fromkeys(add_features(plan, features) for features in row.features))
    common: dict[str, Any] = {
        "text": plan.settings.text,
        "seed": seed,
        "dataset": add_dataset(plan),
        "features": stores[0],
        "more_features": tuple(stores[1:]),
        "compute": plan.settings.compute,
    }
    parts, facts = training_parts(plan, row.recipe.features) | feature_parts(plan, row), data_of(plan).facts
    if facts and isinstance(row.recipe.architecture, PretrainedSettings):  # no other model has a prompt
        common["context_columns"] = tuple(map(column_key, plan.settings.dataset.context_columns or ()))
        parts["dataset"] = [*parts["dataset"], facts["train"], facts["val"]]
    stage: CaptionerStage
    if row.members:
        members = [add_captioner(plan, member, seed if own is None else own) for member, own in row.members]
        stage = EnsembleStage(**common, members=tuple(members))
    else:
        common["subset"] = subset_of(plan, row.recipe.train_share)
        if row.training == "scst":
            stage = SelfCriticalStage(**common, **_self_critical_fields(plan, row, seed))
        elif row.recipe.xe.epochs:
            stage = CrossEntropyStage(**common, **_cross_entropy_fields(plan, row, seed))
        else:
            stage = UntrainedStage(**common, **_model_fields(plan, row, seed))

    name = f"{data_of(plan).name}-{row.name}-seed{seed}"
    if stage.subset and stage.subset.share < 1:
        name += f"-{100 * stage.subset.share:g}percent"
    return plan.add(stage, name, parts)


def feature_parts(plan: Plan, row: Row) -> dict[str, Any]:
    """Return what a model's hash includes for each feature store: how it is made, and not its images."""
    first, *others = dict.fromkeys(identity_of(plan, features) for features in row.features)
    return {"features": first} | {f"more_features.{number}": found for number, found in enumerate(others)}


def _model_fields(plan: Plan, row: Row, seed: int) -> dict[str, Any]:
    """Plan the inputs from which the row's decoder is built, and return the stage's fields for them."""
    recipe, model = row.recipe, row.recipe.architecture
    fields: dict[str, Any] = {"model": model, "code": model.code or None}
    fields["whole_captions"] = _needs_whole_captions(plan, model)
    if not isinstance(model, PretrainedSettings | NearestSettings):  # these two have their own tokenizers
        fields["vocabulary"] = add_vocabulary(plan)
    if row.start:
        check_start(plan, row)
    if isinstance(row.start, Row):
        fields["start"] = add_captioner(plan, row.start, seed)
    elif row.start:
        fields |= {"start_folder": row.start, "start_digest": start_digest(plan, row.start)}
    elif isinstance(model, GuidedSettings):
        fields["classifier"] = add_classifier(plan, recipe.features, row.guidance)
        if model.order_embeddings:
            fields["retrieval"] = add_retrieval(plan, recipe.features, row.guidance, model.one_topic)
    return fields


def _needs_whole_captions(plan: Plan, model: ModelSettings) -> bool:
    """Return whether a length is left to the data, or the papers' targets would cut a user's own captions.

    Any other run keeps the papers' targets and search, and so its hash.
    """
    text, data = plan.settings.text, data_of(plan)
    if isinstance(model, NearestSettings):  # it copies captions as they are
        return False
    if text.train_words is None or text.decode_words is None:
        return True
    # Planning loads no tokenizer, so it counts bytes. In some scripts, each byte is a token.
    may_exceed_subwords = isinstance(model, PretrainedSettings) and data.longest_bytes >= MAX_SUBWORDS
    return may_exceed_subwords or data.longest_words > text.train_words


def _cross_entropy_fields(plan: Plan, row: Row, seed: int) -> dict[str, Any]:
    xe, model = row.recipe.xe, row.recipe.architecture
    fields = {"xe": xe} | _prior_fields(plan, row) | _model_fields(plan, row, seed)
    if xe.losses:
        fields["code"] = model.code | {name: found.digest for name, found in xe.loss_classes().items()}
    if isinstance(model, GuidedSettings) and model.one_topic:
        fields["image_topics"] = add_image_topics(plan, row.guidance)
    return fields


def _self_critical_fields(plan: Plan, row: Row, seed: int) -> dict[str, Any]:
    scst = row.recipe.scst
    assert scst
    start = add_captioner(plan, replace(row, name=f"{row.model}-xe", training="xe"), seed)
    fields: dict[str, Any] = {"scst": scst, "start": start, "code": reward_digests(scst.reward)}
    if scst.keep_priors:
        fields |= _prior_fields(plan, row)
    return fields


def _prior_fields(plan: Plan, row: Row) -> dict[str, Any]:
    """Plan the LDA and the auto-encoder if the row's loss uses them, and return the stage's fields."""
    recipe, model = row.recipe, row.recipe.architecture
    fields: dict[str, Any] = {}
    if isinstance(model, CLTASettings) and recipe.kl_weight:
        fields["topics"] = add_caption_topics(plan, model.topics, recipe.train_share, row.priors)
        fields["kl_weight"] = recipe.kl_weight
    if recipe.sae.kind != "none":
        fields["sae"] = add_sae(plan, recipe.sae.kind, recipe.train_share, row.priors)
        fields["regulariser"] = recipe.sae
    return fields
